// Prints its argument, a line of its input, and a root.
import * as fs from 'fs'

interface Square { area: number }
const square: Square = { area: 16 }
const line: string = fs.readFileSync(0, 'utf8').trim()
console.log(`${process.argv[2]} ${line} ${Math.sqrt(square.area)}`)
