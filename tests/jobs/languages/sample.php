<?php
// Prints its argument, a line of its input, and a root.
$root = fn(int|float $area) => sqrt($area);
echo $argv[1], ' ', trim(fgets(STDIN)), ' ', $root(16), "\n";
