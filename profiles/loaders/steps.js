// The loader for live sessions of Node, and for run.display. sbxrun-agents(7) describes descriptor 3.
const fs = require('fs')
const net = require('net')
const path = require('path')
const util = require('util')
const vm = require('vm')
const { createRequire } = require('module')

const displays = process.env.SBXRUN_DISPLAY !== undefined
const valueFile = process.env.SBXRUN_DISPLAY
delete process.env.SBXRUN_DISPLAY
const KILLED_BY_SIGINT = 130
const importModuleDynamically = vm.constants?.USE_MAIN_CONTEXT_DEFAULT_LOADER
let abandonStep = () => {}

function report (error) {
  const lines = util.inspect(error).split('\n')
  const own = line => /^\s+at /.test(line) && (line.includes(__filename) || line.includes('node:'))
  process.stderr.write(`Uncaught ${lines.filter(line => !own(line)).join('\n')}\n`)
}

// V8's console mode allows await at the top, and a second `const` of one name.
function evaluateAsConsole (code, name) {
  const session = new (require('inspector').Session)()
  session.connect()
  return new Promise((resolve, reject) => {
    const expression = `${code}\n//# sourceURL=${name}`
    const done = (error, answer) => {
      if (error) return reject(error)
      const { objectId, value, unserializableValue } = answer.exceptionDetails?.exception ?? answer.result
      const settle = result => answer.exceptionDetails ? reject(result) : resolve([result])
      globalThis[Symbol.for('sbxrun')] = settle
      session.post('Runtime.callFunctionOn', {
        functionDeclaration: 'function (result) { globalThis[Symbol.for("sbxrun")](result) }',
        executionContextId: 1,
        arguments: [{ objectId, value, unserializableValue }]
      }, () => setImmediate(() => session.disconnect()))
    }
    const start = () => session.post('Runtime.evaluate', { expression, replMode: true, awaitPromise: true }, done)
    vm.runInNewContext('start()', { start }, { breakOnSigint: true })
  })
}

async function evaluate (code, name) {
  // Only a script can import(), and only the console mode can declare a name again.
  if (!/\bimport\s*\(/.test(code)) return evaluateAsConsole(code, name)
  globalThis.__import = new vm.Script('name => import(name)', { importModuleDynamically }).runInThisContext()
  return evaluateAsConsole(code.replace(/(?<![.\w'"`])import(\s*\()/g, '__import$1'), name)
}

// Returns the step's exit status.
async function run (code, name) {
  try {
    const abandoned = new Promise((resolve, reject) => { abandonStep = reject })
    let [value] = await Promise.race([evaluate(code, name), abandoned])
    if (value instanceof Promise) value = await Promise.race([value, abandoned])
    await Promise.race([new Promise(setImmediate), abandoned])
    if (displays && value !== undefined && !/;\s*$/.test(code)) fs.writeFileSync(valueFile, util.inspect(value))
    return Number(process.exitCode ?? 0) & 255
  } catch (error) {
    if (error?.code === 'ERR_SCRIPT_EXECUTION_INTERRUPTED') return KILLED_BY_SIGINT
    report(error)
    return 1
  } finally {
    abandonStep = report
    process.exitCode = undefined
  }
}

function setStdin (file) {
  // A FIFO that nobody writes to any more would block a plain open.
  const isFifo = fs.statSync(file).isFIFO()
  const writer = isFifo ? fs.openSync(file, 'r+') : undefined
  fs.closeSync(0)
  fs.openSync(file, 'r')
  if (isFifo) fs.closeSync(writer)
  let stream
  Object.defineProperty(process, 'stdin', {
    configurable: true,
    get: () => (stream ??= isFifo
      ? new net.Socket({ fd: fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK), writable: false })
      : fs.createReadStream(file))
  })
}

function runCommand ([program, ...args]) {
  const { status, signal, error } = require('child_process').spawnSync(program, args, { stdio: 'inherit' })
  if (error) process.stderr.write(`${program}: ${error.code === 'ENOENT' ? 'command not found' : error.message}\n`)
  return error ? 127 : status ?? 128 + require('os').constants.signals[signal]
}

async function * readFields () {
  let rest = Buffer.alloc(0)
  for await (const chunk of new net.Socket({ fd: 3, writable: false })) {
    rest = Buffer.concat([rest, chunk])
    for (let end; (end = rest.indexOf(0)) >= 0; rest = rest.subarray(end + 1)) yield rest.toString('utf8', 0, end)
  }
  process.exit(0)
}

async function serve () {
  const fields = readFields()
  const next = async () => (await fields.next()).value
  const nextList = async () => {
    const list = []
    for (let count = Number(await next()); count > 0; count--) list.push(await next())
    return list
  }
  abandonStep = report
  process.on('SIGINT', () => abandonStep === report || abandonStep({ code: 'ERR_SCRIPT_EXECUTION_INTERRUPTED' }))
  process.on('uncaughtException', error => abandonStep(error))
  for (;;) {
    const [marker, kind, name, stdin, code] = [await next(), await next(), await next(), await next(), await next()]
    for (const variable of await nextList()) process.env[variable.split('=', 1)[0]] = variable.slice(variable.indexOf('=') + 1)
    const args = await nextList()
    process.argv = [process.argv[0], name, ...args]
    setStdin(stdin)
    const status = kind === 'command' ? runCommand(args) : await run(code, name)
    for (const stream of [process.stdout, process.stderr]) stream.write(marker + String(status).padStart(3, '0'))
  }
}

const [file] = process.argv.slice(2)
const filename = file ?? path.resolve('step.js')
Object.assign(globalThis, { require: createRequire(filename), __filename: filename, __dirname: path.dirname(filename) })
globalThis.module = { exports: (globalThis.exports = {}) }
process.removeAllListeners('warning') // of the experimental loader for import()
if (file) {
  process.argv.splice(1, 1)
  run(fs.readFileSync(file, 'utf8'), file).then(status => { process.exitCode = status })
} else {
  serve()
}
