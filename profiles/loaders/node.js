// The loader for run.preload. The sandbox's Node requires it before it opens the job file.
// It loads the modules, waits for the job, and removes its own traces. src/README.md describes descriptor 3.
const prefix = `--require ${__filename} `
const options = process.env.NODE_OPTIONS || ''

// Each worker thread runs this file again, after the prefix has been removed.
if (options.startsWith(prefix)) {
  const fs = require('fs')
  const load = require('module').createRequire(process.argv[1])
  if (options === prefix) delete process.env.NODE_OPTIONS
  else process.env.NODE_OPTIONS = options.slice(prefix.length)

  const names = Buffer.alloc(1 << 18)
  for (const name of names.toString('utf8', 0, fs.readSync(3, names)).trim().split('\n')) {
    try {
      load(name)
    } catch (error) {
      fs.writeSync(3, `${name}: ${error}\n`)
      process.exit(1)
    }
  }
  fs.writeSync(3, '\n')
  process.argv.push(...fs.readFileSync(3, 'utf8').split('\0').slice(0, -1))
  fs.closeSync(3)
}
