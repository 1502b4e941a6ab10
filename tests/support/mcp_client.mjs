// node mcp_client.mjs MODULES REVISION COMMAND...: makes the calls on standard input through the official SDK.
// A call of `host` runs a script here, with the last session's id as $1.
import { execFileSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { createRequire } from 'node:module'

const [modules, revision, command, ...args] = process.argv.slice(2)
const load = createRequire(`${modules}/`)
const { Client } = load('@modelcontextprotocol/client')
const { StdioClientTransport } = load('@modelcontextprotocol/client/stdio')

const options = revision === 'auto' ? { versionNegotiation: { mode: 'auto' } }
  : revision >= '2026' ? { versionNegotiation: { mode: { pin: revision } } } : { supportedProtocolVersions: [revision] }
const client = new Client({ name: 'test', version: '1' }, options)
await client.connect(new StdioClientTransport({ command, args }))

const answers = []
let session = '', progress = 0
for (const [name, values] of JSON.parse(readFileSync(0))) {
  const answer = name === 'host' ? execFileSync('sh', ['-ec', values, 'sh', session], { encoding: 'utf8' })
    : await client.callTool({ name, arguments: values.session ? { ...values, session } : values }, { onprogress: () => progress++ })
  session = answer.structuredContent?.session ?? session
  answers.push(answer)
}
console.log(JSON.stringify({ revision: client.getNegotiatedProtocolVersion(), tools: (await client.listTools()).tools, answers, progress }))
await client.close()
