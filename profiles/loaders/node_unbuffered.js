// Makes the job's stdout and stderr blocking. Otherwise Node queues output while a pipe is full,
// and loses the queue when it is killed or calls process.exit().
for (const { _handle } of [process.stdout, process.stderr]) {
  if (_handle && _handle.setBlocking) _handle.setBlocking(true)
}
