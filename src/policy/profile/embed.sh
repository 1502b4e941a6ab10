#!/bin/sh
# Prints the C source of a table that holds text files: embed.sh TABLE FILE...
set -eu
echo '#include "policy/profile/builtin.h"'
echo "const struct builtin_file $1[] = {"
shift
for file; do
    echo "{\"$(basename "$file" .ini)\","
    od -An -v -to1 "$file" | sed 's/ /\\/g; s/.*/"&"/'
    echo '},'
done
echo '{0}};'
