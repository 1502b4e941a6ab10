// The loader for live sessions of Node, and for run.display. src/README.md describes descriptor 3.
// It is one file because a profile names it as one.
const { AsyncLocalStorage, createHook } = require('async_hooks')
const { ChildProcess, spawnSync } = require('child_process')
const { subscribe } = require('diagnostics_channel')
const fs = require('fs')
const inspector = require('inspector')
const Module = require('module')
const net = require('net')
const path = require('path')
const timers = require('timers/promises')
const url = require('url')
const util = require('util')
const vm = require('vm')
const { Buffer, Map, Promise, Set, process } = globalThis // a step may declare these names

const valueFile = process.env.SBXRUN_DISPLAY
delete process.env.SBXRUN_DISPLAY
const KILLED_BY_SIGINT = 130
const UNSETTLED_AWAIT = 13 // as Node has it
const INTERRUPTED = 'ERR_SCRIPT_EXECUTION_INTERRUPTED'
const IMPORT = '$imprt' // as long as the keyword, so that errors keep their columns
const OPEN_ENDED_WAIT_MS = 1000
const LONG_TIMER_MS = 10000
const POLL_MS = 2

function report (error) {
  const lines = util.inspect(error).split('\n')
  const own = line => line.trimStart().startsWith('at ') && (line.includes(__filename) || line.includes('node:'))
  process.stderr.write(`Uncaught ${lines.filter(line => !own(line)).join('\n')}\n`)
}

// V8's console mode allows await at the top, and a second `const` of one name. Resolves to [value].
function evaluateAsConsole (expression) {
  const session = new inspector.Session()
  session.connect()
  return new Promise((resolve, reject) => {
    const done = (error, answer) => {
      if (error) return reject(error)
      const { objectId, value, unserializableValue } = answer.exceptionDetails?.exception ?? answer.result
      const settle = result => answer.exceptionDetails ? reject(result) : resolve([result])
      globalThis[Symbol.for('sbxrun')] = settle
      session.post('Runtime.callFunctionOn', {
        functionDeclaration: 'function (result) { globalThis[Symbol.for("sbxrun")](result) }',
        executionContextId: 1,
        arguments: [{ objectId, value, unserializableValue }]
      }, () => timers.setImmediate().then(() => session.disconnect()))
    }
    const start = () => session.post('Runtime.evaluate', { expression, replMode: true, awaitPromise: true }, done)
    vm.runInNewContext('start()', { start }, { breakOnSigint: true })
  })
}

// Modules. The console mode cannot import, so Node's own parser finds the syntax for that, and Node loads the modules.

let acorn
const importedNames = new Set()

// Gives the step the names that a file of its own would have.
function enterFile (filename) {
  const importer = new Module(filename)
  importer._compile('module.exports = (name, options) => import(name, options)', filename)
  const dirname = path.dirname(filename)
  const module = { exports: {}, filename }
  const require = Object.assign(Module.createRequire(filename), { main: module })
  importer.exports.meta = { url: url.pathToFileURL(filename).href, filename, dirname, main: true }
  Object.defineProperty(globalThis, IMPORT, { value: importer.exports, configurable: true })
  Object.assign(globalThis, { require, module, exports: module.exports, __filename: filename, __dirname: dirname })
}

function isScript (code) {
  try {
    return vm.compileFunction(`async () => {${code}\n}`)
  } catch {
    return false
  }
}

function parse (code) {
  if (!acorn) {
    const source = process.binding('natives')['internal/deps/acorn/acorn/dist/acorn']
    vm.compileFunction(source, ['exports', 'module'])(acorn = {}, {})
  }
  try {
    return acorn.parse(code, { ecmaVersion: 'latest', allowImportExportEverywhere: true, allowAwaitOutsideFunction: true })
  } catch (error) {
    if (isScript(code)) return { body: [] } // V8 can be ahead of the parser
    throw new SyntaxError(error.message)
  }
}

function findImportKeywords (node, found = []) {
  if (node.type === 'ImportExpression' || (node.type === 'MetaProperty' && node.meta.name === 'import')) found.push(node.start)
  for (const child of Object.values(node).flat()) if (child?.type) findImportKeywords(child, found)
  return found
}

// Takes out the syntax that only a module may have. All else keeps its text and its line.
function splitModule (code) {
  const tree = parse(code)
  const statements = tree.body.filter(({ type }) => type === 'ImportDeclaration' || type.startsWith('Export'))
  const text = code.split('')
  function overwrite (start, end, word) {
    for (let at = start, next = 0; at < end; at++) if (text[at] !== '\n') text[at] = word[next++] ?? ' '
  }
  for (const start of findImportKeywords(tree)) overwrite(start, start + IMPORT.length, IMPORT)
  for (const { type, start, end, declaration } of statements) {
    if (type !== 'ExportDefaultDeclaration' || (declaration.id && declaration.type.endsWith('Declaration'))) {
      overwrite(start, declaration?.start ?? end, ';')
    } else {
      const [, keyword] = acorn.tokenizer(code.slice(start, declaration.start), { ecmaVersion: 'latest' })
      overwrite(start, start + keyword.end, ';var $default=')
      if (code[end - 1] !== ';') text[end - 1] += ';'
    }
  }
  if (code.startsWith('#!')) overwrite(0, 2, '//')
  return { script: (statements.length ? "'use strict';void 0;" : '') + text.join(''), statements }
}

function isDeclared (name) {
  const session = new inspector.Session()
  let names
  session.connect()
  session.post('Runtime.globalLexicalScopeNames', (_, answer) => ({ names } = answer))
  session.disconnect()
  return names.includes(name)
}

// A getter follows the module's variable. But it would be hidden by a declared name, and must not replace one of Node's.
async function bind (name, get) {
  if (!isDeclared(name) && (!(name in globalThis) || importedNames.has(name))) {
    const set = value => Object.defineProperty(globalThis, name, { value, writable: true })
    importedNames.add(name)
    return Object.defineProperty(globalThis, name, { get, set, configurable: true })
  }
  if (!isDeclared(name) && globalThis[name] === get()) return
  globalThis[IMPORT].value = get()
  const declare = keyword => evaluateAsConsole(`${keyword} ${name} = ${IMPORT}.value`)
  await declare('const').catch(() => declare('let')).catch(() => declare('var'))
}

async function link ({ source, specifiers = [], attributes = [], phase }) {
  if (phase) throw new SyntaxError(`a step cannot have \`import ${phase}\`; put it in a file, and import that`)
  const options = { with: Object.fromEntries(attributes.map(({ key, value }) => [key.name ?? key.value, value.value])) }
  const namespace = await globalThis[IMPORT](source.value, options)
  for (const { type, imported, local } of specifiers.filter(({ type }) => type !== 'ExportSpecifier')) {
    const name = type === 'ImportDefaultSpecifier' ? 'default' : imported?.name ?? imported?.value
    if (name !== undefined && !(name in namespace)) {
      throw new SyntaxError(`The requested module '${source.value}' does not provide an export named '${name}'`)
    }
    await bind(local.name, () => name === undefined ? namespace : namespace[name])
  }
}

async function evaluate (code, name) {
  const mayBeModule = code.includes('import') || code.includes('export')
  const { script, statements } = mayBeModule ? splitModule(code) : { script: code, statements: [] }
  for (const statement of statements) if (statement.source) await link(statement)
  const [value] = await evaluateAsConsole(`${script}\n//# sourceURL=${name}`)
  return [value instanceof Promise ? await value : value]
}

// Pending work. A script ends when Node has nothing left to do. A session's Node always has, so the loader follows
// which step each timer, request and handle comes from.

const currentWork = new AsyncLocalStorage()

class Work {
  owned = new WeakSet() // the requests and handles, which Node can list
  unlisted = new Map() // the rest, by id
  httpRequests = new Set()
  tests = []
  pruneAt = 1000
  isOver = false

  add (id, type, resource) {
    if (this.isOver || type === 'PROMISE' || type === 'TickObject') return
    this.owned.add(resource)
    if (type === 'Test') this.tests.push(resource)
    if (this.unlisted.size > this.pruneAt) this.prune()
    if (type in IS_PENDING || type.endsWith('REQUEST')) this.unlisted.set(id, { type, resource })
  }

  prune () {
    for (const [id, { type, resource }] of this.unlisted) {
      if (resource._destroyed || !(type in IS_PENDING || resource.ondone) || (type === 'ZLIB' && !isOpen(resource))) {
        this.unlisted.delete(id)
      }
    }
    this.pruneAt = 2 * this.unlisted.size + 1000
  }

  // Each is [what it is, whether it will end by itself].
  * pending () {
    this.prune()
    for (const { type, resource } of this.unlisted.values()) {
      if (!(type in IS_PENDING)) yield ['a computation', true]
      else if (!IS_PENDING[type](resource)) continue
      else if (type === 'WORKER') yield ['a worker', false]
      else if (type === 'ZLIB') yield ['a computation', true]
      else yield ['a timer', !resource._repeat && !(resource._idleTimeout > LONG_TIMER_MS)]
    }
    if (this.httpRequests.size) yield ['an HTTP request', true]
    if (process._getActiveRequests().some(request => this.owned.has(request))) yield ['input or output', true]
    for (const handle of process._getActiveHandles()) {
      if (!this.owned.has(handle._handle ?? handle) || handle instanceof net.Server) continue
      if (handle instanceof ChildProcess) yield ['a child process', handle.listenerCount('exit') + handle.listenerCount('close') > 0]
      else if (handle !== stdin) yield ['a connection', false]
      else if (handle.readableFlowing || handle.listenerCount('readable')) yield ['standard input', true]
    }
  }

  // What may never end, such as an interval or an idle connection, gets only a moment.
  async finish () {
    for (let since = process.uptime(), idleTurns = 0; idleTurns < 2 && !this.isOver;) {
      const pending = [...this.pending()]
      if (pending.some(([, ends]) => ends)) since = process.uptime()
      if ((process.uptime() - since) * 1000 > OPEN_ENDED_WAIT_MS) return this.tell()
      idleTurns = pending.length ? 0 : idleTurns + 1 // a handle's last callback comes a turn after it is closed
      await (pending.length ? timers.setTimeout(POLL_MS) : timers.setImmediate())
    }
  }

  // Current versions of node:test set the exit status only as the process ends.
  hasFailedTest () {
    return this.tests.some(test => test.parent && test.error && !test.passed && !test.isTodo)
  }

  tell () {
    const kinds = [...new Set([...this.pending()].map(([what]) => what))].join(', ')
    if (kinds) process.stderr.write(`sbxrun: still running in the background: ${kinds}; await it, or unref() it so that no step waits\n`)
  }

  end () {
    this.isOver = true
    this.unlisted.clear()
  }
}

const hasRef = resource => resource.hasRef()
const isOpen = zlib => Object.getOwnPropertySymbols(zlib).some(key => zlib[key]?._handle === zlib)
const IS_PENDING = { Timeout: hasRef, Immediate: hasRef, WORKER: hasRef, ZLIB: zlib => zlib.buffer }

// The hooks leave their symbols on each promise, which a step should not see when it prints one.
function inspectPromise () {
  for (const key of Object.getOwnPropertySymbols(this)) Reflect.defineProperty(this, key, { enumerable: false })
  return this
}

function followWork () {
  Reflect.defineProperty(Promise.prototype, util.inspect.custom, { value: inspectPromise, writable: true, configurable: true })
  createHook({
    init: (id, type, _, resource) => currentWork.getStore()?.add(id, type, resource),
    after (id) {
      const unlisted = step?.work.unlisted
      if (unlisted?.get(id)?.type.endsWith('REQUEST')) unlisted.delete(id)
    },
    trackPromises: false
  }).enable()
  subscribe('undici:request:create', ({ request }) => currentWork.getStore()?.httpRequests.add(request))
  for (const end of ['headers', 'error']) subscribe(`undici:request:${end}`, ({ request }) => step?.work.httpRequests.delete(request))
  subscribe('http.client.response.finish', ({ request }) => step?.work.httpRequests.delete(request))
  subscribe('http.client.request.start', ({ request }) => {
    const requests = currentWork.getStore()?.httpRequests.add(request)
    request.once('close', () => requests?.delete(request))
  })
}

// Steps.

let step, stdin

function display (value, code) {
  if (valueFile && value !== undefined && !code.trimEnd().endsWith(';')) fs.writeFileSync(valueFile, util.inspect(value))
}

// Returns the step's exit status.
async function runStep (code, name) {
  const work = new Work()
  const abandoned = new Promise((resolve, reject) => { step = { work, abandon: reject } })
  try {
    enterFile(path.isAbsolute(name) ? name : path.resolve('step.js'))
    const [value] = await Promise.race([currentWork.run(work, evaluate, code, name), abandoned])
    step.isFinishing = true
    await Promise.race([work.finish(), abandoned])
    display(value, code)
    return (Number(process.exitCode ?? 0) & 255) || Number(work.hasFailedTest())
  } catch (error) {
    if (error?.code !== INTERRUPTED) {
      report(error)
      return 1
    }
    if (step.isFinishing) work.tell()
    return KILLED_BY_SIGINT
  } finally {
    work.end()
    step = process.exitCode = undefined
  }
}

function onUncaught (error) {
  if (step) step.abandon(error)
  else report(error)
}

// Node itself waits for what the file leaves pending, and gives the exit status.
function runFile (file) {
  const code = fs.readFileSync(file, 'utf8')
  function neverSettled (status) {
    if (status || !isIdle) return
    process.stderr.write('Warning: Detected unsettled top-level await\n')
    process.exitCode = UNSETTLED_AWAIT
  }
  let isIdle = false
  process.once('beforeExit', () => { isIdle = true }).on('exit', neverSettled)
  enterFile(file.startsWith('/in/sbxrun-') ? path.resolve(path.basename(file)) : file) // code given as text, in place
  evaluate(code, file).then(([value]) => {
    process.off('exit', neverSettled)
    display(value, code)
  }).catch(error => {
    if (error?.code === INTERRUPTED) process.exit(KILLED_BY_SIGINT)
    report(error)
    process.exit(1)
  })
}

// A FIFO that is opened after its last writer has gone would block the open, or never report its end.
function withWriter (fifo, action) {
  const writer = fs.openSync(fifo, 'r+')
  try {
    return action()
  } finally {
    fs.closeSync(writer)
  }
}

function setStdin (file) {
  const isFifo = fs.statSync(file).isFIFO()
  const open = () => fs.openSync(file, 'r')
  const replace = () => { fs.closeSync(0); open() }
  if (isFifo) withWriter(file, replace)
  else replace()
  stdin = undefined
  Object.defineProperty(process, 'stdin', {
    configurable: true,
    get: () => (stdin ??= isFifo ? new net.Socket({ fd: withWriter(file, open), writable: false }) : fs.createReadStream(file))
  })
}

function runCommand ([program, ...args]) {
  const { status, signal, error } = spawnSync(program, args, { stdio: 'inherit' })
  if (error) process.stderr.write(`${program}: ${error.code === 'ENOENT' ? 'command not found' : error.message}\n`)
  return error ? 127 : status ?? 128 + require('os').constants.signals[signal]
}

async function * readFields () {
  let rest = Buffer.alloc(0)
  for await (const chunk of new net.Socket({ fd: 3, writable: false })) {
    rest = Buffer.concat([rest, chunk])
    for (let end; (end = rest.indexOf(0)) >= 0; rest = rest.subarray(end + 1)) yield rest.toString('utf8', 0, end)
  }
  await new Promise(() => {}) // Node exits once its pending writes are done
}

async function serve () {
  const fields = readFields()
  const next = async () => (await fields.next()).value
  const nextList = async () => {
    const list = []
    for (let count = Number(await next()); count > 0; count--) list.push(await next())
    return list
  }
  const streams = [process.stdout, process.stderr] // opened here, so that they are no step's work
  followWork()
  process.on('SIGINT', () => step?.abandon({ code: INTERRUPTED }))
  process.on('uncaughtException', onUncaught)
  for (;;) {
    const [marker, kind, name, stdin, code] = [await next(), await next(), await next(), await next(), await next()]
    for (const variable of await nextList()) process.env[variable.split('=', 1)[0]] = variable.slice(variable.indexOf('=') + 1)
    const args = await nextList()
    process.argv = [process.argv[0], name, ...args]
    setStdin(stdin)
    const status = kind === 'command' ? runCommand(args) : await runStep(code, name)
    for (const stream of streams) stream.write(marker + String(status).padStart(3, '0'))
  }
}

if (process.argv.length > 2) {
  process.argv.splice(1, 1)
  runFile(process.argv[1])
} else {
  serve()
}
