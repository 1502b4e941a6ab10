// Prints its argument, a line of its input, and a root from a goroutine.
package main

import (
	"fmt"
	"math"
	"os"
)

func last[T any](items []T) T { return items[len(items)-1] }

func main() {
	var line string
	fmt.Scanln(&line)
	root := make(chan float64)
	go func() { root <- math.Sqrt(16) }()
	fmt.Println(last(os.Args), line, <-root)
}
