// Runs a TypeScript file on a host that has only Node: node typescript.cjs FILE ARG...
// It uses the typescript package if that is installed, and else what Node itself can do.
const fs = require('fs')
const Module = require('module')
const path = require('path')
const url = require('url')
const vm = require('vm')

const UNSETTLED_AWAIT = 13

function findCompiler () {
  const paths = [process.cwd(), path.resolve(process.execPath, '../../lib'), '/usr/local/lib']
  try {
    const compiler = require(require.resolve('typescript', { paths }))
    return compiler.transpileModule && compiler
  } catch {
    return null
  }
}

function compiles (code) {
  try {
    return vm.compileFunction(code)
  } catch {
    return false
  }
}

// As Node does for a module.
function failIfNeverSettled (promise) {
  let isIdle = false
  const check = status => { if (isIdle && !status) process.exitCode = UNSETTLED_AWAIT }
  process.once('beforeExit', () => { isIdle = true }).on('exit', check)
  promise.finally(() => process.off('exit', check))
}

function useCompiler (ts) {
  const compilerOptions = { module: 'commonjs', target: 'es2022', esModuleInterop: true, inlineSourceMap: true }
  function load (module, file) {
    const { outputText, diagnostics } = ts.transpileModule(fs.readFileSync(file, 'utf8'), {
      compilerOptions, fileName: file.replace(/\.mts$/, '.ts'), reportDiagnostics: true
    })
    if (diagnostics.length) {
      const host = { getCanonicalFileName: name => name, getCurrentDirectory: process.cwd, getNewLine: () => '\n' }
      process.stderr.write(ts.formatDiagnostics(diagnostics, host))
      process.exit(1)
    }
    if (compiles(outputText)) return module._compile(outputText, file)
    // CommonJS has no await at the top level, so the file becomes a function that nothing but the process waits for.
    const awaiting = `return (async () => {${outputText}\n})()`
    if (module.id !== '.' && compiles(awaiting)) {
      throw new Error(`${file} is imported and has await at the top level; install the npm package tsx, and use the suffix .mts`)
    }
    failIfNeverSettled(module._compile(awaiting, file))
  }
  for (const suffix of ['.ts', '.mts', '.cts']) require.extensions[suffix] = load
  Module._load(process.argv[1], null, true)
}

// By itself Node only strips types. Some versions can also translate enums and parameter properties.
function useNode () {
  const emitWarning = process.emitWarning
  process.emitWarning = (text, kind, ...rest) => kind === 'ExperimentalWarning' || emitWarning(text, kind, ...rest)
  try {
    Module.stripTypeScriptTypes('', { mode: 'transform' })
    Module.registerHooks({
      load (address, context, next) {
        if (!/^file:.*\.[cm]?ts$/.test(address)) return next(address, context)
        const text = fs.readFileSync(url.fileURLToPath(address), 'utf8')
        const source = Module.stripTypeScriptTypes(text, { mode: 'transform' })
        return { format: compiles(source) && !address.endsWith('.mts') ? 'commonjs' : 'module', source, shortCircuit: true }
      }
    })
  } catch {}
  Module.runMain(process.argv[1])
}

process.argv.splice(1, 1)
const compiler = findCompiler()
if (compiler) {
  process.setSourceMapsEnabled?.(true)
  useCompiler(compiler)
} else if (process.features.typescript) {
  useNode()
} else {
  console.error(`Node ${process.version} cannot run TypeScript by itself; install the npm package tsx ` +
    '(npm install -g tsx), the package node-typescript, or Node 22.18 or later')
  process.exit(127)
}
