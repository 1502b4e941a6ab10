# Prints its argument, a line of its input, and a root.
cat(commandArgs(trailingOnly = TRUE), readLines(file("stdin")), 16 |> sqrt(), "\n")
