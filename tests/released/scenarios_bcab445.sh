#!/bin/bash
# What the release at commit bcab445 added. scenarios.sh reads this file, and results/ has what that release printed.
# shellcheck disable=SC2016

# Keeps the named fields of a result.
only() { jq -Rrc "(fromjson? | select(.status) | {$1}) // ."; }
ci() { try -p ci -s limits.cpus=1 "$@"; }
step() { json --session "$id" "$@" | only 'status, exit_code, stdout, stderr, value, state_lost, files'; }

make_project() {
    git init -q -b main tree && cd tree || exit
    mkdir sub
    printf 'node_modules\n*.log\n' >.gitignore
    echo committed | tee a.txt b.txt sub/c.txt key.pem >/dev/null
    git add -A && git -c user.name=A -c user.email=a@test.invalid commit -qm first
    mkdir node_modules
    echo new | tee node_modules/dependency untracked .env >/dev/null
}

scenario_bcab445_options() {
    printf '#!/usr/bin/env -S python3 -u\nprint("by its first line")' >script
    try -t 60 script
    json --isolation namespace --tool hog -s run.colour=auto -s run.buffered=yes -x sh -c 'hog sleep 1'
    json -s limits.cpu_time=100ms -x hog spin 20000 | only 'status, exit_code, limits'
    json -p python -s run.display=yes -c '6 * 7' | only 'status, stdout, value'
    json -p python -c 'open("own/data.txt")' | only 'status, hints'
    json -o results --collect '*.txt' --collect .coverage -x sh -c 'mkdir d; echo >a.txt; echo >d/b.txt; echo >.coverage' |
        only 'status, files'
    sbxrun --list-profiles | jq -Rnc '[{(inputs | split(" ")[0]): true}] | add'
}

scenario_slow_bcab445_verdicts() {
    json -x sh -c 'sleep 20 & echo left' | only 'status, stdout'
    json -t 500ms --tool hog -x sh -c 'hog spin 20000 &' | only status
    json -o results -x sh -c 'exec 3>/out/log; sleep 20 &' | only 'status, files'
    json -p sh -c 'strace -o /dev/null true 2>/dev/null' | only status
    (ulimit -Ss 16384 && try -t 60 -x sh -c 'ulimit -s')
    TZ=EST5 ci -x date +%Z
    mkdir folder && touch folder/{.env,plain}
    try -t 60 -i folder -x sh -c 'echo $(ls -A folder)'
}

scenario_bcab445_work_trees() {
    make_project
    local look='echo $(ls -A) / $(ls node_modules); git log --format=%s; git status -s | xargs; cat /job/a.txt'
    echo edited | tee a.txt key.pem >/dev/null
    ci -C . -x sh -c "$look"
    ci --staged -x sh -c "$look"
    ci --staged --with untracked -x cat untracked
    ci -C . -x cat key.pem
    ci -C . -s workdir.tracked=hide -s workdir.git=no -x sh -c 'echo $(ls -A)'
    try -t 60 -C . -s mounts.show=.env -s mounts.hide=b.txt -x sh -c 'echo $(ls -A)'
    ci -C sub -x sh -c 'cat c.txt; test -e ../a.txt'
    ci -C . -x sh -c 'echo job >node_modules/dependency; find /job -name c.txt | wc -l'
    cat node_modules/dependency
}

scenario_bcab445_changes() {
    make_project
    local report='status, exit_code, changes' fix='echo fixed >>a.txt'
    try -t 60 -C . --diff - -x sh -c "$fix; rm b.txt; echo added >d.txt; chmod +x sub/c.txt; echo >e.log"
    json --staged --diff ../patch -x sh -c "$fix" | only "$report"
    git apply --numstat ../patch
    json -C . --apply -x sh -c "$fix; exit 1" | only "$report"
    json -C . --apply -s 'workdir.apply=*.new' -s workdir.apply=b.txt -x sh -c 'echo >a.new; rm b.txt' | only "$report"
    json --staged --apply -x sh -c 'echo other >>a.txt' | only "$report"
    json -C . --apply -x sh -c 'echo fixed >>sub/c.txt; echo >unnamed' | only "$report"
    git status -s | xargs
    cat a.txt
}

scenario_bcab445_keys() {
    settings -p own/every_key_bcab445.ini
    echo 'import os; os.system("hog sleep 1 && git log --format=%s; cat untracked key.pem; touch /data/a a.new sub/a.log")' >job.added
    make_project
    try --json -p ../own/every_key_bcab445.ini --staged --apply -o ../results ../job.added
    try --json -p ../own/every_key_bcab445.ini -c 'not Python at all' | only 'status, stage'
}

scenario_bcab445_batch() {
    try --batch -p sh -p c -p python -t 60 -j 1 --unordered -o results <own/batch_bcab445.jsonl
    files results
    try --batch --warm -p python -t 60 -s run.preload=decimal <<<'{"code": "import sys; print({\"ctypes\", \"decimal\"} < {*sys.modules})"}'
}

scenario_bcab445_mcp() { converse -p notebook -p shell -s limits.cpus=1 <own/mcp_bcab445.jsonl; }

scenario_bcab445_sessions() {
    make_project
    id=$(sbxrun --open -p sh -t 60 -C .)
    step -c 'echo step >a.txt; echo >made'
    echo host >b.txt
    step -a -x cat a.txt b.txt
    step -p c -c 'int main() { return 3; }'
    try --close "$id" -o ../results
    files ../results
}

scenario_bcab445_live_python() {
    id=$(sbxrun --open -p notebook -s limits.cpus=1 -i own/data.txt)
    step -c 'import asyncio; rows = open("own/data.txt").read(); await asyncio.sleep(0); open("/out/a.txt", "w").close()'
    step -c $'names = !ls /out\nrows, list(names)'
    step -t 300ms -c 'import time; time.sleep(20)' | only 'status, state_lost'
    step -c 'exit(3)'
    step -e A=1 -x printenv A
    step -c 'import os; os._exit(4)'
    step -c '"rows" in dir()'
    try --close "$id"
}

scenario_bcab445_live_others() {
    id=$(sbxrun --open -p shell -s limits.cpus=1)
    step -c 'cd /tmp; n=6; f() { echo $((n * 7)); }'
    step -c 'f; pwd'
    step -c 'exit 3'
    try --close "$id"
    id=$(sbxrun --open --live -p node -t 60)
    step -c 'const n = await Promise.resolve(6)'
    step -c 'console.log(n * 7); void setTimeout(() => console.log("timer"), 500)'
    try --close "$id"
    id=$(sbxrun --open --live -p own/every_key_bcab445.ini -s output.collect=)
    step -c '6 * 7' argument
    try --close "$id"
}

scenario_bcab445_audit_log() {
    make_project
    export SBXRUN_LOG=$HOME/log
    sbxrun -qt 60 -C . --apply -x sh -c 'echo fixed >>a.txt'
    sbxrun -t 60 -p c --batch <<<'{"code": "int main() {}", "cases": [{"stdin": "1"}]}' >/dev/null
    id=$(sbxrun --open -p notebook -s limits.cpus=1)
    step -c '6 * 7' >/dev/null
    sbxrun --close "$id" -o ../results
    cat ../log/*
}

scenario_slow_bcab445_defaults() {
    mkdir -p stubs/bin && PATH=$PATH:$PWD/stubs/bin
    for name in go rustc uv; do cp /usr/bin/true stubs/bin/$name; done
    for name in profiles_bcab445/*.ini; do
        settings -p "$(basename "$name" .ini)" -s run.interpreter=true -s run.build= -s limits.cpus=1 -s limits.open_files=99 |
            jq -c --arg name "${name#*/}" '{($name): with_entries(select(.key | test("^(limits|output|network|session|workdir)\\.")))}'
    done
}

run_more_languages() {
    echo '<?php echo "php $argv[1]";' >job.php
    echo 'select 6 * 7;' >job.sql
    printf '#include <iostream>\nint main(int, char **words) { std::cout << words[1]; }' >job.cpp
    for file in job.php job.cpp; do json "$file" argument; done | only 'status, stage, stdout, limits'
    json job.sql | only 'status, stdout'
}

scenario_slow_bcab445_languages() { run_more_languages; }

scenario_slow_bcab445_stored_profiles() {
    mkdir -p .config/sbxrun && cp -r profiles_bcab445 .config/sbxrun/profiles
    run_languages job.{py,sh,pl,rb,js,c,java}
    run_more_languages
    try --batch --warm -p python -t 60 <<<'{"code": "import sys; print(\"ctypes\" in sys.modules)"}' | only 'status, stdout'
    for name in notebook shell; do
        id=$(sbxrun --open -p $name -s limits.cpus=1)
        step -c 'n=6'
        step -x true
        try --close "$id"
    done
    make_project
    ci --staged -x sh -c 'echo $(ls -A); git log --format=%s'
}
