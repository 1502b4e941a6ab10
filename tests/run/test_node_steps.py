"""Node's loader for live steps and run.display: the code does what it does in a file that Node runs."""
import pytest

from harness import output_of

pytestmark = pytest.mark.runtimes

LIBRARY = "export let count = 0; export const add = () => ++count; export default 'main'; export { add as 'a b' }"
SERVE = "require('http').createServer((_, reply) => setTimeout(() => reply.end('hi'), %d)).listen(%d, '127.0.0.1')"
# Each is the suffix with which Node itself runs it, and the code.
SCRIPTS = [
    ("js", r"""console.log("Data import (2024)", `a import(${1})`, / import (x)/.source, (() => ' import (1)').toString())
               console.log({ import (x) { return x } }.import(2), class { import () {} }.prototype.import.name) // import ("""),
    ("js", "import ('node:os').then(os => console.log(' import (', typeof os.cpus, `${typeof import /* */ ('fs')}`))"),
    ("js", "import('./lib.mjs').then(lib => console.log(lib.default))"),
    ("js", "const { Map, Set } = {}; console.log(Promise.resolve(1))"),
    ("js", "if (require.main === module) { console.log('main'); process.exitCode = 4 }"),
    ("mjs", "#!/usr/bin/env node\nconsole.log(path.sep, '😀')\nimport path, {\n  join as glue\n} from 'path'\n[glue('a')].map(a => a)"),
    ("mjs", "import word, * as all from './lib.mjs'; import { count, 'a b' as more } from './lib.mjs'\n"
            "const was = count; more(); console.log(word, count - was, Object.keys(all), import.meta.url.startsWith('file:///job/'))"),
    ("mjs", "import process from 'process'; import { setTimeout as pause } from 'timers/promises'; await pause(20); console.log(1)"),
    ("mjs", "export const one = 1; export function two () {}; export { one as uno }; export * from 'os'\n"
            "export default (console.log(one, two.name))"),
    ("mjs", "export default function () {}\n[1].map(n => console.log(n))"),
    ("mjs", "console.log('never'); import { nonesuch } from 'fs'"),
    ("mjs", "import 'nonesuch'"), ("mjs", "import 'fs'; undeclared = 1"), ("mjs", "import 'fs'; ("),
    ("js", "async function main () { await new Promise(r => setTimeout(r, 50)); console.log('done') } main();"),
    ("js", "setTimeout(() => setImmediate(() => { console.log('late'); throw new Error('check') }), 50); 1"),
    ("js", "setTimeout(() => Promise.reject(new Error('check')), 20); 1"),
    ("js", "setTimeout(() => { process.exitCode = 3 }, 20); clearTimeout(setTimeout(() => {}, 5000)); 1"),
    ("js", "let turns = 0, every = setInterval(() => { if (++turns === 3) { clearInterval(every); throw 1 } }, 1); 1"),
    ("js", "require('child_process').exec('sleep 0.05; echo child', (_, text) => { console.log(text); throw 1 }); 1"),
    ("js", "require('fs').readFile('data.json', 'utf8', (_, text) => { console.log(text); throw 1 })"),
    ("js", "require('fs/promises').readFile('nonesuch'); 1"),
    ("js", "require('crypto').randomBytes(1); require('crypto').pbkdf2('a', 'b', 50000, 8, 'sha1', () => { throw 1 })"),
    ("js", "require('zlib').gzipSync('a'); require('zlib').gzip(require('crypto').randomBytes(1e6), () => { throw 1 })"),
    ("js", "require('readline').createInterface({ input: process.stdin }).on('line', console.log).on('close', () => { throw 1 }); 1"),
]


@pytest.fixture
def step(user, open_session):
    user.write("lib.mjs", LIBRARY), user.write("data.json", "[1]")
    session = open_session(user, "--live", "-p", "node", "-i", "lib.mjs", "-i", "data.json", "-m", "1G", "-s", "run.display=yes")
    return lambda code, *flags, **options: session.step(*flags, "-c", code, **options)


def outcome(result):
    return result["exit_code"], result["stdout"]


def test_step_does_what_node_does(user, step):
    for suffix, code in SCRIPTS:
        bare = user.outside("node", user.write(f"job.{suffix}", code), input="typed\n")
        expected = bare.returncode, bare.stdout.replace("] false", "] true")  # its folder is not /job
        result = step(code, input="typed\n")
        assert outcome(result) == expected and not result["state_lost"] and "sbxrun: " not in result["stderr"], (code, result["stderr"])


@pytest.mark.parametrize("code, status", [
    ("import os from 'os'; console.log(' import (')", 0), ("setTimeout(() => { throw 1 }, 20)", 1), ("await new Promise(() => {})", 13),
    ("setTimeout(() => { process.exitCode = 3 })", 3), ("setInterval(() => {}, 9); throw 1", 1), ("process.exit(0)", 0)])
def test_single_run_with_display(user, code, status):
    result = user.result("-p", "node", "-t", "30", "-s", "run.display=yes", "-c", code)
    assert outcome(result) == (status, " import (\n" * ("import" in code)), result


def test_imported_names_last_and_can_be_declared_again(step):
    assert [step(code)["value"] for code in (
        "import { count, add } from './lib.mjs'", "add(); count", "const fs = 1; let os = 2; var path = 3",
        "import fs from 'fs'; import os from 'os'; import path from 'path'; [typeof fs.open, os.EOL, path.sep]", "const count = 7; count",
        "import { setTimeout } from 'timers/promises'; await setTimeout(1, globalThis.setTimeout.length > 0)")] == [
        None, "1", None, "[ 'function', '\\n', '/' ]", "7", "true"]
    assert ":4:6" in step("import {\n  sep\n} from 'path'\nnull.a")["stderr"]


def test_failed_test_fails_its_step(step):
    assert [step(f"require('node:test')('a', {rest}); 1")["exit_code"] for rest in (
        "() => {}", "async () => { await new Promise(r => setTimeout(r, 20)); throw 1 }", "{ todo: true }, () => { throw 1 }",
        "{ skip: true }, () => {}")] == [0, 1, 0, 0]


def test_import_attributes(user, step):
    if user.outside("node", "--version").stdout.startswith("v18."):
        pytest.skip("the parser of Node 18 does not know them")
    assert step("import data from './data.json' with { type: 'json' }; data")["value"] == "[ 1 ]"


def test_server_holds_up_no_step_and_its_client_is_waited_for(step):
    assert output_of(step(SERVE % (50, 8000) + ";")) == output_of(step("setInterval(() => {}, 9).unref();")) == ""
    assert outcome(step("fetch('http://127.0.0.1:8000').then(reply => reply.text()).then(console.log); 1")) == (0, "hi\n")
    assert outcome(step("require('http').get('http://127.0.0.1:8000', reply => { reply.resume(); throw 1 }); 1")) == (1, "")


@pytest.mark.slow
def test_work_that_will_end_is_waited_for_however_long(step):
    step(SERVE % (1500, 8000))
    for code in ("setTimeout(%s, 1500)", "require('child_process').exec('sleep 1.5', %s)", "fetch('http://127.0.0.1:8000').then(%s)",
                 "require('http').get('http://127.0.0.1:8000', %s)"):
        assert step(code % "() => { throw 1 }" + "; 1")["exit_code"] == 1, code


def test_work_that_may_never_end_is_named_and_holds_up_no_later_step(step):
    result = step("var ticks = 0; setInterval(() => ticks++, 9); setTimeout(() => {}, 1e6)\n"
                  "require('child_process').spawn('sleep', ['999'], { stdio: 'ignore' })\n"
                  "new (require('worker_threads').Worker)('setInterval(() => {}, 999)', { eval: true });")
    assert result["status"] == "ok" and "in the background: a timer, a worker, a child process;" in result["stderr"]
    assert output_of(step("console.log(ticks > 0)")) == "true"
    endless = step("(function again () { setTimeout(again, 9) })()", "-t", "300ms")
    assert (endless["status"], endless["state_lost"]) == ("timeout", False) and output_of(step("console.log(ticks > 0)")) == "true"
