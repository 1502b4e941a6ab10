#!/bin/sh
# Prints the C source that holds the profiles named as arguments.
set -eu
echo '#include "policy/profile/builtin.h"'
echo 'const struct builtin_profile builtin_profiles[] = {'
for file; do
    echo "{\"$(basename "$file" .ini)\", (const unsigned char[]){"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo "}, $(wc -c <"$file")},"
done
echo '};'
echo "const size_t builtin_profile_count = $#;"
