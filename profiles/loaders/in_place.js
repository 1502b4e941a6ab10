// Makes code that was given as text import from the current folder, as with `node -e`, and then from its own.
const fs = require('fs')
const Module = require('module')
const path = require('path')
const url = require('url')

const job = process.argv.find(word => word.startsWith('/in/sbxrun-'))
if (job && require('worker_threads').isMainThread) {
  const here = path.resolve(path.basename(job))
  const parent = Object.assign(new Module(here), { filename: here, paths: Module._nodeModulePaths(process.cwd()) })
  const resolve = Module._resolveFilename
  Module._resolveFilename = function (name, importer, ...rest) {
    try {
      if (importer?.filename === job) return resolve.call(this, name, parent, ...rest)
    } catch (error) {
      if (error.code !== 'MODULE_NOT_FOUND') throw error
    }
    return resolve.call(this, name, importer, ...rest)
  }

  // These hooks cost a thread, so only code that may import gets them.
  const [jobUrl, hereUrl] = [job, here].map(file => JSON.stringify(url.pathToFileURL(file).href))
  const hooks = `export async function resolve (name, context, next) {
    if (context.parentURL !== ${jobUrl}) return next(name, context)
    return next(name, { ...context, parentURL: ${hereUrl} }).catch(error =>
      next(name, { ...context, parentURL: ${jobUrl} }).catch(() => { throw error }))
  }`
  if (/\b(import|export)\b/.test(fs.readFileSync(job, 'utf8'))) Module.register?.(`data:text/javascript,${encodeURIComponent(hooks)}`)
}
