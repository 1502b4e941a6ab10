#!/bin/bash
# Command lines that worked in 0.1.0. Usage: scenarios.sh NAME, in a folder that replay.py has filled.
# What each prints is compared with what 0.1.0 printed. To change one, record it again with that version.
# shellcheck disable=SC2016

# Prints the exit status too, and keeps the job's stderr apart from sbxrun's own words.
try() {
    sbxrun "$@" 2>"$HOME/stderr"
    echo "exit $?"
    grep -v '^sbxrun: ' "$HOME/stderr"
    if grep -q '^sbxrun: ' "$HOME/stderr"; then echo '{"has_message": true}'; else echo '{}'; fi
}

json() { try --json -t 60 "$@"; }
files() { find "$@" -type f -printf '%p %m %s\n' | sort; }
settings() { sbxrun --explain "$@" | sed -n '/^Settings/,/^$/s/^  \(.* = .*[^ ]\) *; [^;]*$/\1/p' | grep -v '^file /etc/sbxrun/' | jq -Rnc '[{(inputs): true}] | add'; }

# Sends each request once the last is answered.
converse() {
    local request reply session
    coproc sbxrun --mcp -t 60 "$@"
    local to=${COPROC[1]} from=${COPROC[0]}
    while read -r request; do
        echo "${request//SESSION/$session}" >&"$to"
        [[ $request == *'"id"'* ]] || continue
        read -r reply <&"$from"
        echo "$reply"
        [[ $request == *open_session* ]] && session=$(jq -r .result.structuredContent.session <<<"$reply")
    done
    exec {to}>&-
    wait
}

make_repository() {
    git init -q tree && cd tree || exit
    mkdir sub
    echo staged | tee tracked sub/deep .env key.pem >/dev/null
    echo 'echo "staged $0"' >sub/check.sh
    git add -A
    echo edited >tracked
    echo 'echo "edited $0"' >sub/check.sh
    echo new >untracked
}

echo 'import sys; print(sys.argv)' >job.py

scenario_what_to_run() {
    try -t 60 job.py -t --json 'a b'
    try --timeout=60 --profile python - one <job.py
    try -t 60 -p python -c 'import sys; print(sys.argv)' -x
    try -t 60 -- job.py --
    echo input >main.py
    try -t 60 -p python -i main.py -c 'import sys; print(sys.argv)'
    printf '#!/bin/sh\necho "$0" "$@"' >tool && chmod +x tool
    try -t 60 -i tool -x ./tool a
    try -t 60 -a -x ./tool "$PWD/job.py"
    try -t 60 -x sh -c 'echo out; echo err >&2'
    printf 'a\nb\n' | { try -t 60 -x sh -c 'read -r line; echo "$line"'; cat; }
}

scenario_what_the_job_sees() {
    local look='id -u; pwd; hostname; date +%Z; echo "$HOME $LANG $SBXRUN_OUT ${TOKEN-unset} $A $B"; readlink out; ls -A /tmp /dev/shm'
    try -t 60 -e 'A= {cpus} "x"' --env B=2 -x sh -c "$look"
    try -t 60 -i own/data.txt --input "$PWD/job.py" -i requests -x sh -c 'find . -type f | sort; echo 2>/dev/null >job.py'
    try -t 60 --input-args -x cat own/data.txt
    json -m 1G --memory 100M --set limits.open_files=50 -s limits.processes=9 -x sh -c 'ulimit -n'
}

scenario_work_trees() {
    make_repository
    local look='find . -type f | sort; cat tracked; echo job >tracked'
    try -t 60 -C . -x sh -c "$look"
    try -t 60 --workdir sub -x ls
    try -t 60 --staged -x sh -c "$look"
    try -t 60 -C . sub/check.sh
    try -t 60 -C . -p sh -c 'echo "$0"'
    (cd sub && try -t 60 --staged -a -x cat deep && try -t 60 --staged check.sh)
    json -p ci -s limits.cpus=1 --staged -x sh -c 'echo "$CI"; cat tracked'
    json -p ci -s limits.cpus=1 -C . -x ls -A
    cat tracked
}

scenario_exit_statuses() {
    json -x sh -c 'exit 124'
    json -x sh -c 'kill -SEGV $$'
    json -t 100ms -x sleep 20
    json -x no-such-program
    json -i job.py -x ./job.py
    json -s limits.input=10 job.py
    json -s limits.no_such_key=1 job.py
    try --no-such-option
    try --time 5 job.py
    try -c ''
    try -t 100ms -x sleep 20
    try -q -t 100ms -x sleep 20
    try --quiet absent.py
    mkfifo started
    sbxrun -t 60 --result cancelled.json -x sh -c 'echo; exec sleep 20' >started 2>/dev/null &
    read -r <started
    kill $!
    wait $!
    echo "exit $?"
    cat cancelled.json
}

scenario_limits() {
    json -m 32M -x hog memory 100 sleep 20000
    # The job may meet the kernel's cap, and exit, before it is killed.
    json -s limits.processes=4 -x hog threads 10 sleep 20000 | jq -Rrc '(fromjson? | del(.exit_code, .signal, .stderr, .stderr_bytes)) // .'
    json -s limits.disk=4M -x sh -c 'exec 2>&-; head -c 5000000 /dev/zero >f; sleep 20'
    json -s limits.stream=1K -s limits.stdout=0 -x sh -c 'head -c 2000 /dev/zero; sleep 20' | jq -Rc 'fromjson? | select(.status) | {status, exit_code}'
    json -s limits.enforce=kernel -s limits.cgroup=off -x true
}

scenario_slow_fraction_of_a_core() {
    json -s limits.cpus=0.02 -s limits.cgroup=off -x hog wake 1000 spin 20000
}

scenario_streams_and_results() {
    json -s limits.stdout=20 -s limits.stderr=10 -x sh -c 'seq 100; seq 100 >&2'
    json -x printf 'a\377b\033c'
    try -t 60 --result result.json -x echo streamed
    cat result.json
    try --result job.py job.py
    json -x sh -c 'unshare -U true 2>&-'
}

scenario_output() {
    local types='cd /out; mkdir d empty; printf "\211PNG\r\n\032\n%030d" 0 >a.png; printf "\377\330\377\340" >a.jpg; printf GIF89a >a.gif
        printf %%PDF-1.4 >a.pdf; printf "PK\3\4" >a.zip; echo {} >a.json; echo a,b >d/a.csv; echo text >a.txt; printf "\0" >a; chmod +x a'
    cp sales.xlsx a.xlsx
    json -o results -i a.xlsx -x sh -c "cp a.xlsx /out; $types"
    json --output results -x sh -c 'echo new | tee /out/a.txt >/out/b.txt'
    json -o results --overwrite -x sh -c 'echo newer >out/a.txt'
    files results
    json -o left -x sh -c 'cd /out; ln -s /etc/passwd link; echo >kept'
    json -o few -s output.max_files=1 -x touch /out/a /out/b | jq -Rc 'fromjson? | select(.status) | {status, files}'
    json -o small -s output.max_size=1K -x truncate -s 1G /out/a
    json -s output.require=a -x true
    json -o checked -s 'output.allow=*.json' -x sh -c 'echo { >/out/a.json'
    json -o failed -s 'output.allow=*.txt' -s output.require=c.txt -x sh -c 'touch /out/a.txt /out/b; exit 1'
    files left few small checked failed
}

scenario_profiles() {
    settings -p own/every_key.ini
    cat >job.every <<'JOB'
import os, sys
print(sys._xoptions, os.environ["Sizes"], open("/etc/note").read(), open("/data/given.txt").read(), os.listdir())
print("x" * 100, file=sys.stderr)
open("/out/summary.json", "w").write("{}")
JOB
    mkdir tree && touch tree/a.secret tree/shown
    mkdir -p .config/sbxrun/profiles && cp own/syntax.ini .config/sbxrun/profiles
    try --json -p own/every_key.ini -C tree job.every
    files own/delivered
    cat own/log/*
    try --json -p syntax -x sh -c 'echo "$Quoted" "$Plain"; cat /data/home.txt'
    printf '[profile]\nextends = python\n[run]\nsuffix = .own\n[limits]\ntimeout = 44s' >.config/sbxrun/profiles/python.ini
    cp job.py job.own
    try --json job.own
}

scenario_defaults() {
    taskset -pc "$(taskset -pc $$ | grep -o '[0-9]*$')" $$ >/dev/null
    ulimit -n 1024
    json -s limits.cpus=2 -s limits.open_files=2000 -x sh -c 'nproc; ulimit -n'
    for name in base python node sh ci c java perl ruby; do
        settings -p "$name" | jq -c --arg name "$name" \
            '{($name): with_entries(select(.key | test("^(limits|mounts|output|network|session|log)\\.|^run\\.(suffix|isolation)")))}'
    done
}

run_languages() {
    echo 'echo "$0" "$1"' >job.sh
    echo 'print "$0 @ARGV"' >job.pl
    echo 'puts [$0, *ARGV].join(" ")' >job.rb
    echo 'console.log(process.argv.slice(1))' >job.js
    printf '#include <stdio.h>\nint main(int count, char **words) { puts(words[1]); return count; }' >job.c
    echo 'class Job { public static void main(String[] words) { System.out.println(words[0]); } }' >job.java
    echo 'not C' >bad.c
    for file in "$@"; do
        json "$file" argument
    done
    json bad.c | jq -Rc 'fromjson? | select(.status) | {status, exit_code, stdout}'
}

scenario_built_in_profiles() { run_languages job.{py,sh,pl,rb,js,c}; }
scenario_slow_java() { run_languages job.java; }

scenario_stored_profiles() {
    mkdir -p .config/sbxrun && cp -r profiles .config/sbxrun
    run_languages job.{py,sh,pl,rb,js,c}
    make_repository
    json -p ci -s limits.cpus=1 --staged -x ls -A
}

scenario_slow_stored_java() {
    mkdir -p .config/sbxrun && cp -r profiles .config/sbxrun
    run_languages job.java
}

scenario_network() {
    printf '[network]\nallow_internal = %s\nallow_internal = %s\nca_file = ca.pem\nmax_requests = 3
        [credential test]\nhost = %s\nheader = Authorization\nprefix = Bearer\nfrom_env = TOKEN' "$PLAIN" "$SECURE" "$SECURE" >network.ini
    json -p network.ini -x curl -s "http://$PLAIN/hello" "https://$SECURE/protected"
    json -s "network.allow_internal=$PLAIN" -x curl -so /dev/null -w '%{http_code}' "http://$SECURE/hello"
    json -s "network.allow_internal=$PLAIN" -s network.max_requests=1 -x curl -so a -o b -w '%{http_code} ' "http://$PLAIN/hello" "http://$PLAIN/hello"
    json -x curl -s "http://127.0.0.1:${PLAIN#*:}/hello"
    TOKEN='' json -p network.ini -x true
}

scenario_batch() {
    try --batch -p python -t 60 -j 2 -o results <requests/batch.jsonl
    files results
    try --batch -p python -t 60 --jobs 1 <requests/bad_batch.jsonl
    head -n 1 requests/batch.jsonl | try --batch -p sh -p python -t 60 -s run.preload=decimal
}

scenario_mcp() {
    converse -p python -p sh -i own/data.txt -o results <requests/mcp.jsonl
    for revision in 2025-11-25 2025-06-18 2025-03-26 2024-11-05; do
        sed "s/REVISION/$revision/" requests/mcp_initialize.jsonl | converse
    done
}

scenario_sessions() {
    id=$(sbxrun --open -p python -t 60 -i own/data.txt -s session.max_steps=4 --log log)
    try --session "$id" --json -c 'open("notes", "w").write("kept"); open("/out/a", "w")'
    try --session "$id" -i job.py -e A=1 -t 30 -x sh -c 'cat notes own/data.txt; echo $A; ls . /out'
    try --session "$id" --json -s limits.disk=1M -x true
    try --session "$id" -p sh -o results -c 'echo "$0" >/out/name'
    sbxrun --list-sessions --json | grep "$id"
    sbxrun --list-sessions | grep -c "^$id"
    try --session "$id" -x cat /job/job.py
    try --session "$id" --json -x true
    try --close "$id"
    try --close "$id"
    cat results/name log/*
}

scenario_audit_log() {
    make_repository
    sbxrun -t 60 --log ../log -e A=secret -i tracked ../job.py a b
    SBXRUN_LOG=../log sbxrun -qt 60 --staged -x sh -c 'unshare -U true 2>&-'
    SBXRUN_LOG=../other sbxrun -qt 60 --log ../log -C . -p perl -c $'# \377'
    sbxrun -t 60 -s log.dir=../log -s log.content=hashes -o ../results -p sh -c 'echo hidden | tee /out/name; mkfifo /out/fifo' 2>/dev/null
    sbxrun --log ../log -i absent -x true 2>/dev/null
    stat -c %a ../log/* | uniq
    cat ../log/*
}

scenario_reports() {
    for flag in -h --help -V --version --doctor; do
        try "$flag" | grep '^exit '
    done
    sbxrun -V | cut -d ' ' -f 1
    sbxrun --list-profiles | jq -Rnc '[{(inputs | split(" ")[0]): true}] | add'
}

scenario_slow_selftest() {
    sbxrun --selftest --json | jq -c '.checks |= (map({(.name): .}) | add)'
}

scenario_slow_engines() {
    for isolation in gvisor microvm; do
        json -s "run.isolation=$isolation" -o "$isolation" -x sh -c 'id -u; echo >/out/a; exit 3' | head -n 2
    done
}

# shellcheck source=/dev/null
. ./scenarios_bcab445.sh
"scenario_$1"
