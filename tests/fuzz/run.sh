#!/usr/bin/env bash
# run.sh FUZZER LIMIT [TARGET...]: fuzzes each target, starting from one valid input. Where that is empty here, the target makes it.
# LIMIT is the libFuzzer option that ends each target's run, such as -max_total_time=5 or -runs=2000.
set -euo pipefail
fuzzer=$(realpath "$1") limit=$2
shift 2

numbers() {
    printf '\\x%02x\\x00\\x00\\x00\\x00\\x00\\x00\\x00' "$@"
}

declare -A seeds=(
    [request]='POST http://a.test:80/x?y HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nTransfer-Encoding-: chunked\r\n\r\n'
    [response]='HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n'
    [rule]='GET /a/**/%7e*b/*\0/a/./x/../y/~%c3%a9b/c\0?a=1&%5Fmethod=PUT'
    [host]='[::ffff:192.0.2.1]:443'
    [hello]='\x16\x03\x01\x00\x3e\x01\x00\x00\x3a\x03\x030123456789abcdef0123456789abcdef\x00\x00\x02\x13\x01\x01\x00\x00\x0f\x00\x00\x00\x0b\x00\x09\x00\x00\x06a.test'
    [profile]='[run]\ninterpreter = "a" b ; c\n[limits]\nmemory: 1.5G\n[mounts]\nread_only = a -> /b\n[network]\nallow = *.a.test:1\npublish = 80:8080\npublish = auto\n[env]\nA=1\n[credential a]\nheader = A\n'
    [secrets]='<key>API_KEY</key><string>a</string> -u a:b https://a:b@c/ Bearer eyJ.a.b "d": "a" h:5432:a:b:c\n-----BEGIN PRIVATE KEY-----\nu:\x241\x24a\nA_PASS=b1'
    [units]='2.5 min'
    [streams]='\x09a\xc3\xa9\x1b[38;5;8mb\x1b]0;\x07'
    [screen]='a\xc3\xa9\xc2\x9b\x05\x1b[?1049;1003;3h\x1b[>1u\x1b[=5;2u\x1b[1;2H\x1b[21t\x1b[?7\x24p\x1b]52;c;?\x07\x1b]8;;http://a\x1b\\\x1b]4;1;?\x07\x1bPtmux;\x1b\x1b[6n\x1b\\\x1b(0\x1b[>4;2m\x1b[2 q'
    [formats]='{"a": [1.5e-3, true, null, "\\u00e9\xc3\xa9"]}'
    [batch]='{"id": 1, "code": "a", "args": ["b"], "stdin": "", "inputs": [], "files": {"a": "YQ=="}, "timeout": "1s", "cpu_time": 0.5, "memory": "9M", "env": {"A": "1"}, "stop_at_failure": true, "cases": [{"stdin": "1", "args": ["c"], "timeout": 1, "cpu_time": "9ms"}, {}]}'
    [mcp]='{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "run_code", "arguments": {"code": "", "session": "abc", "profile": "sh"}, "_meta": {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}}}'
    [session]="$(numbers 0 0 5 0 0 0 1 2)a\\0$(numbers 3 0)"
    [guest]="$(numbers 0 0 0 0 0 0 1 0 1 0 0 0 2 0 0 0 0 0 3 0 0 0 0 0)"
    [mux]='\x01\0\x03\0\0\0\0\0\x02\0\x03\0\x01\0\0\0a\x04\0\x01\0\0\0\0\0'
    [marker]='text\x1e0123\x1e0123456789abcdef0123456789abcdef130more'
    [names]='A.b.example.test.'
    [dns]='\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01'
    [id]='{"code": "\\"id\\": 1", "files": {"id": "a"}, "id" : "b c", "args": [1, {}]}'
    [git]=':000000 100644 0000 e69d A\0a/b c\0:000000 160000 0000 1234 A\0sub\0:000000 000000 0000 0000 U\0c\0'
    [paths]='a/**/[!b]*.c\0a/.G\xe2\x80\x8cit. /b/git~1:x/c.c'
    [shebang]='#!/usr/bin/env -S -u B A=1 python3.11 -X "a b" \\c\r\n'
    [hints]="No module named 'a.b'\\nsh: x: command not found\\ncat: data/a.csv: No such file or directory\\nCannot find module \\xe2\\x80\\x98./.env\\xe2\\x80\\x99\\ncan't open key.pem, link.txt or a\$b.txt.\\ntouch: '/usr/a': Read-only file system\\nspawn b ENOENT\\nCan't locate A.pm in @INC"
    [image]='[{"Config": "c", "Layers": ["a"], "manifests": [{"digest": "sha256:@", "platform": {"variant": "v3"}}], "config": {"digest": "sha256:@"}}]\0{"config": {"Env": ["A=1"], "WorkingDir": "a/.."}, "rootfs": {"diff_ids": ["sha256:'"$(printf %064d 0)"'"]}}'
    [report]='' [spec]='' [order]='' [undo]=''
)
[ $# -gt 0 ] || set -- "${!seeds[@]}"

fuzz() {
    local target=$1
    local corpus=$fuzzer-corpus/$target
    mkdir -p "$corpus"
    printf '%b' "${seeds[$target]}" >"$corpus/seed"
    FUZZ_TARGET=$target FUZZ_FOLDER=$corpus-files ASAN_OPTIONS=detect_leaks=0 "$fuzzer" -seed=1 "$limit" -max_len=5000 \
        -artifact_prefix="$corpus-" "$corpus" >"$corpus.log" 2>&1 || {
        tail -n 40 "$corpus.log"
        exit 1
    }
    echo "fuzz $target: $(tail -n 1 "$corpus.log")"
}

# Two lanes take the targets in turn.
lane() {
    while (($#)); do
        fuzz "$1"
        shift $(($# > 1 ? 2 : 1))
    done
}
status=0
lane "$@" &
first=$!
lane "${@:2}" &
wait $! || status=1
wait "$first" || status=1
exit "$status"
