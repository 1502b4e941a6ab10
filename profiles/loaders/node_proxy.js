// Sends fetch, http and https through the sandbox's proxy, in a Node that ignores NODE_USE_ENV_PROXY.
// Each connection becomes a CONNECT tunnel. It keeps to syntax that old versions know.
'use strict'

const DISPATCHER = Symbol.for('undici.globalDispatcher.1')

// The proxy for this host, or null. The variables are read each time, since a job may change them.
function proxyFor (host, port, isSecure) {
  const { env } = process
  const url = isSecure ? env.https_proxy || env.HTTPS_PROXY : env.http_proxy || env.HTTP_PROXY
  const [, proxyHost, proxyPort] = /^http:\/\/([\w.-]+):(\d+)\/?$/.exec(url) || []
  const direct = (env.no_proxy || env.NO_PROXY || '').toLowerCase().split(/[\s,]+/)
  const name = host.toLowerCase()
  const isListed = entry => ['*', name, `${name}:${port}`].includes(entry) || name.endsWith(entry.replace(/^\*?\.?/, '.'))
  // Clients that know the variables connect to the proxy by themselves.
  const isProxy = name === proxyHost && String(port) === proxyPort
  const isOwn = name === '0.0.0.0' || name === '::' || (/^127\.[\d.]+$/.test(name) && direct.includes('127.0.0.1'))
  if (!proxyHost || isProxy || isOwn || direct.filter(Boolean).some(isListed) || env.NODE_USE_ENV_PROXY !== '1') return null
  return { host: proxyHost, port: Number(proxyPort) }
}

// Calls back with an error, or with a socket that leads to the host.
function openTunnel (proxy, host, port, callback) {
  const target = `${host.includes(':') ? `[${host}]` : host}:${port}`
  const socket = require('net').connect(proxy)
  let head = ''

  function finish (error) {
    socket.removeListener('readable', onReadable).removeListener('error', finish).removeListener('end', onEnd)
    if (!error) return callback(null, socket)
    socket.destroy()
    callback(error)
  }

  function onEnd () {
    finish(Object.assign(new Error(`the proxy closed the connection to ${target}`), { code: 'ECONNRESET' }))
  }

  // One byte at a time, to leave what follows the head in the socket.
  function onReadable () {
    for (let byte; !head.endsWith('\r\n\r\n'); head += byte.toString('latin1')) {
      if (!(byte = socket.read(1))) return
    }
    const status = head.slice('HTTP/1.1 '.length, head.indexOf('\r'))
    finish(status.startsWith('2') ? null : Object.assign(new Error(`the proxy answered ${status}`), { code: 'ERR_PROXY_TUNNEL' }))
  }

  socket.on('readable', onReadable).on('error', finish).on('end', onEnd).setNoDelay(true)
  socket.write(`CONNECT ${target} HTTP/1.1\r\nHost: ${target}\r\n\r\n`)
}

function patchAgent ({ Agent }, isSecure) {
  const connect = Agent.prototype.createConnection
  Agent.prototype.createConnection = function (options, callback) {
    const isForRequest = typeof callback === 'function' && options && options.host && !options.socket && !options.socketPath
    const proxy = isForRequest && proxyFor(options.host, options.port, isSecure)
    if (!proxy) return connect.apply(this, arguments)
    openTunnel(proxy, options.host, options.port, (error, socket) => {
      if (error) return callback(error)
      try {
        if (isSecure) socket = connect.call(this, Object.assign({}, options, { socket }))
      } catch (error) {
        socket.destroy()
        return callback(error)
      }
      callback(null, socket)
    })
  }
}

// What undici, the library behind fetch, calls for each new connection.
function connectForFetch ({ hostname, port, protocol }, callback) {
  const net = require('net')
  const isSecure = protocol === 'https:'
  const host = hostname.replace(/^\[|\]$/g, '')
  port = Number(port) || (isSecure ? 443 : 80)

  function callBackOn (event, socket) {
    socket.once('error', callback).once(event, () => callback(null, socket.removeListener('error', callback)))
  }

  function onConnected (error, socket) {
    if (error || !isSecure) return callback(error, socket)
    const servername = net.isIP(host) ? undefined : host
    callBackOn('secureConnect', require('tls').connect({ socket, host, servername, ALPNProtocols: ['http/1.1'] }))
  }

  const proxy = proxyFor(host, port, isSecure)
  if (proxy) return openTunnel(proxy, host, port, onConnected)
  const socket = net.connect({ host, port, noDelay: true })
  socket.once('error', onConnected).once('connect', () => onConnected(null, socket.removeListener('error', onConnected)))
}

// undici is slow to load, so this waits for the first fetch. A dispatcher that the job has set is left alone.
function patchFetch () {
  const original = globalThis.fetch
  let isPatched = false
  globalThis.fetch = function fetch (input, options = undefined) {
    if (!isPatched) {
      isPatched = true
      Boolean(globalThis.Response) // loads undici
      const usual = globalThis[DISPATCHER]
      if (usual && usual.constructor.name === 'Agent' && !hasOwnConnector(usual)) {
        globalThis[DISPATCHER] = new usual.constructor(Object.assign({}, optionsOf(usual), { connect: connectForFetch }))
      }
    }
    return original(input, options)
  }
}

function optionsOf (agent) {
  return agent[Object.getOwnPropertySymbols(agent).find(symbol => symbol.description === 'options')] || {}
}

function hasOwnConnector (agent) {
  return Boolean(optionsOf(agent).connect)
}

// Some versions warn at each start that NODE_USE_ENV_PROXY is experimental, which is no concern of the job's.
function hideProxyWarning () {
  for (const print of process.listeners('warning')) {
    process.removeListener('warning', print).on('warning', warning => warning.code === 'UNDICI-EHPA' || print(warning))
  }
}

hideProxyWarning()
const flags = process.allowedNodeEnvironmentFlags
if (flags && !flags.has('--use-env-proxy') && !process.versions.bun && !process.versions.deno) {
  patchAgent(require('http'), false)
  if (process.versions.openssl) patchAgent(require('https'), true)
  if (typeof fetch === 'function') patchFetch()
}
