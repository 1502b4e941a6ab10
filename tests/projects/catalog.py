"""The projects: how each is set up, its test command, and the bug that is planted in it."""
from typing import Callable, NamedTuple

import results

TAPE = {"tape": "5.6.3"}


class Bug(NamedTuple):
    path: str
    right: str
    wrong: str


class Wall(NamedTuple):
    project: str
    test: str
    reason: str
    only_for_root: bool = False


class Project(NamedTuple):
    name: str
    version: str
    kind: str
    set_up: Callable
    command: str
    read: Callable
    bug: Bug
    staged_flags: tuple = ()


def jinja(setup):
    setup.from_source_package("jinja2")
    setup.venv("python3-pytest", "python3-markupsafe", editable=True)


def markupsafe(setup):
    setup.from_source_package("markupsafe")
    setup.venv("python3-pytest", editable=False)


def toolz(setup):
    for package in "toolz", "tlz":
        setup.from_binary_package("python3-toolz", f"usr/lib/python3/dist-packages/{package}", to=package)
    setup.uv("python3-pytest")


def minimist(setup):
    setup.from_npm("minimist")
    setup.npm()


def fastq(setup):
    setup.from_npm("fastq")
    # It has no lock file, so a date fixes the versions of its linter and type definitions.
    setup.npm("--before=2023-03-01")


def fastq_workspace(setup):
    setup.from_npm("fastq", to="packages/fastq")
    setup.from_npm("reusify", "1.0.4", to="packages/reusify")
    setup.set_manifest(".", private=True, scripts={"test": "pnpm --recursive --workspace-concurrency=1 --reporter-hide-prefix test"})
    setup.set_manifest("packages/reusify", devDependencies=TAPE, scripts={"test": "tape test.js"})
    setup.set_manifest("packages/fastq", devDependencies=TAPE, scripts={"test": "tape test/test.js test/promise.js"},
                       dependencies={"reusify": "workspace:*"})
    setup.pnpm("10.34.10")


def minimist_yarn(setup):
    setup.from_npm("minimist")
    setup.set_manifest(".", devDependencies=TAPE, scripts={"test": "tape 'test/*.js'"})
    setup.yarn("4.19.0")


def markupsafe_in_tree(setup):
    setup.from_source_package("markupsafe")
    setup.venv("python3-pytest", editable=True)
    # Its suite skips the extension's tests if that was not built.
    setup.do("python", "-c", "import markupsafe._speedups")


def libyaml(setup):
    setup.from_source_package("libyaml")
    setup.autotools()


def cjson_lfs(setup):
    setup.from_source_package("cjson")
    setup.use_lfs("tests/inputs/*")
    setup.cmake()


def logrus(setup):
    setup.from_source_package("golang-logrus")
    setup.go({"github.com/stretchr/testify": ("golang-github-stretchr-testify-dev", "v1.7.0"),
              "github.com/stretchr/objx": ("golang-github-stretchr-objx-dev", "v0.5.0"),
              "github.com/davecgh/go-spew": ("golang-github-davecgh-go-spew-dev", "v1.1.1"),
              "github.com/pmezard/go-difflib": ("golang-github-pmezard-go-difflib-dev", "v1.0.0"),
              "gopkg.in/yaml.v3": ("golang-gopkg-yaml.v3-dev", "v3.0.1"),
              "golang.org/x/sys": ("golang-golang-x-sys-dev", "v0.0.0-20220715151400-c0bba94af5f8")})


def golang_jwt(setup):
    setup.from_binary_package("golang-github-golang-jwt-jwt-dev", "usr/share/gocode/src/github.com/golang-jwt/jwt")
    setup.go({})


def semver(setup):
    setup.from_binary_package("librust-semver-dev", "usr/share/cargo/registry/semver-1.0.14")
    setup.cargo(["librust-serde-dev"], "--features", "serde")


def jsmn(setup):
    setup.from_source_package("jsmn")
    setup.commit("test/test_*")


def cjson(setup):
    setup.from_source_package("cjson")
    setup.cmake("-DENABLE_CJSON_UTILS=On")


def libuv(setup):
    setup.from_source_package("libuv1")
    setup.cmake("-DBUILD_TESTING=ON", target="uv_run_tests_a")


def java_diff_utils(setup):
    setup.from_source_package("java-diff-utils")
    setup.maven("junit5", "libassertj-core-java")


def click(setup):
    setup.from_source_package("python-click")
    setup.venv("python3-pytest", editable=True)


def python_dotenv(setup):
    setup.from_source_package("python-dotenv")
    setup.venv("python3-pytest", "python3-click", "python3-sh", "python3-ipython", editable=True)


def pyjwt(setup):
    setup.from_source_package("pyjwt")
    setup.venv("python3-pytest", "python3-cryptography", editable=True)
    # Debian ships this module with no metadata, so it cannot be made into a wheel.
    backend = setup.debian.unpack(["python3-cffi-backend"], setup.scratch / "backend")
    setup.do("cp", *backend.rglob("*.so"), next(setup.tree.glob(".venv/lib/*/site-packages")))


PROJECTS = [
    # The tests predate a warning of Debian's pytest, and take warnings for errors.
    Project("jinja", "3.1.2", "Python, editable", jinja, "pytest -W ignore::pytest.PytestRemovedIn8Warning", results.pytest,
            Bug("src/jinja2/filters.py", "return soft_str(s).upper()", "return soft_str(s).lower()")),
    # Installed again before each run, as tox does. That compiles its C extension.
    Project("markupsafe", "2.1.2", "Python, venv", markupsafe,
            "sh -c 'pip install --quiet --no-index --no-build-isolation . && .venv/bin/pytest'", results.pytest,
            Bug("src/markupsafe/__init__.py", 'value = " ".join(value.split())', 'value = "".join(value.split())')),
    Project("toolz", "0.12.0", "Python, uv", toolz, "uv run python -m pytest", results.pytest,
            Bug("toolz/itertoolz.py", "d[item] += 1", "d[item] += 2")),
    # Its `npm test` ends with an audit, which needs the registry.
    Project("minimist", "1.2.8", "Node, nvm", minimist, "npm run tests-only", results.tape,
            Bug("index.js", "(/^0x[0-9a-f]+$/i).test(x)) { return true; }", "(/^0x[0-9a-f]+$/i).test(x)) { return false; }")),
    Project("fastq", "1.15.0", "Node, nvm", fastq, "npm test", results.tape,
            Bug("queue.js", "counter++", "counter += 2")),
    Project("logrus", "1.9.0", "Go, modules", logrus, "go test -v ./...", results.go,
            Bug("logrus.go", "return WarnLevel, nil", "return InfoLevel, nil")),
    # Its tests read tracked *.pem files.
    Project("golang-jwt", "4.4.3", "Go", golang_jwt, "go test -v ./...", results.go,
            Bug("hmac.go", "if !hmac.Equal(", "if hmac.Equal(")),
    Project("semver", "1.0.14", "Rust, rustup", semver, "cargo test --features serde", results.cargo,
            Bug("src/display.rs", 'Op::GreaterEq => ">="', 'Op::GreaterEq => ">"')),
    Project("jsmn", "1.1.0", "C, make", jsmn, "make test", results.jsmn,
            Bug("jsmn.h", "JSMN_STRING, start + 1, parser->pos", "JSMN_STRING, start, parser->pos")),
    Project("cjson", "1.7.15", "C, CMake", cjson, "make -C build all test", results.ctest,
            Bug("cJSON.c", 'strcpy((char*)output, "true");', 'strcpy((char*)output, "TRUE");')),
    # The suite refuses to start as root unless it is told to. Its time limits are too short for a busy machine.
    Project("libuv", "1.44.2", "C, CMake", libuv,
            "sh -c 'cmake --build build --target uv_run_tests_a && UV_RUN_AS_ROOT=1 UV_TEST_TIMEOUT_MULTIPLIER=3 build/uv_run_tests_a'",
            results.tap, Bug("src/idna.c", "*(*d)++ = 'x';", "*(*d)++ = 'y';")),
    Project("java-diff-utils", "4.9", "Java, Maven", java_diff_utils, "mvn --batch-mode --projects java-diff-utils test", results.surefire,
            Bug("java-diff-utils/src/main/java/com/github/difflib/text/StringUtils.java", '"&lt;"', '"&gt;"')),
    Project("fastq-pnpm", "1.15.0", "Node, pnpm workspace", fastq_workspace, "pnpm test", results.tape,
            Bug("packages/fastq/queue.js", "counter++", "counter += 2")),
    Project("minimist-yarn", "1.2.8", "Node, Yarn 4", minimist_yarn, "yarn test", results.tape,
            Bug("index.js", ".test(x)) { return true; }", ".test(x)) { return false; }")),
    # The extension is built in the tree, and the bug is in its C source.
    Project("markupsafe-c", "2.1.2", "Python, C extension", markupsafe_in_tree,
            "sh -c 'python setup.py --quiet build_ext --inplace && pytest'", results.pytest,
            Bug("src/markupsafe/_speedups.c", "= '4';", "= '5';")),
    Project("libyaml", "0.2.5", "C, autotools", libyaml, "make check", results.automake,
            Bug("src/api.c", "*major = YAML_VERSION_MAJOR;", "*major = YAML_VERSION_MAJOR + 1;"), staged_flags=("--with", "ignored")),
    # The files that its tests parse are in LFS. CMake copies them only when it configures.
    Project("cjson-lfs", "1.7.15", "C, Git LFS", cjson_lfs,
            "sh -c 'cp tests/inputs/* build/tests/inputs && make -C build all test'", results.ctest,
            Bug("tests/inputs/test1.expected", "glossary", "dictionary")),
]

# These run only when they are named: not every mirror has their source packages.
EXTRA_PROJECTS = [
    Project("click", "8.1.3", "Python, editable", click, "pytest", results.pytest,
            Bug("src/click/types.py", '"t", "yes", "y"', '"t", "y"')),
    Project("python-dotenv", "0.21.0", "Python, editable", python_dotenv, "pytest", results.pytest,
            Bug("src/dotenv/main.py", "os.environ[k] = v", "os.environ[k] = k")),
    Project("pyjwt", "2.6.0", "Python, editable", pyjwt, "pytest", results.pytest,
            Bug("jwt/algorithms.py", "return hmac.compare_digest(", "return not hmac.compare_digest(")),
]

# The tests that need what a wall refuses. Such a test may end differently inside, but it must be reported.
WALLS = [
    *(Wall("libuv", test, "the run outside is in a user namespace with one uid, where another id gets EINVAL and not EPERM")
      for test in ("fs_chown", "spawn_setgid_fails", "spawn_setuid_fails")),
    Wall("libuv", "fs_copyfile", "the job is not root, and cannot write to a read-only file", only_for_root=True),
    Wall("libuv", "spawn_setuid_setgid", "the job is not root, and cannot change its uid", only_for_root=True),
]

# The same, with --landlock.
LANDLOCK_WALLS = [Wall("libuv", test, reason) for reason, tests in {
    "there is no inotify": """
        fork_fs_events_child fork_fs_events_child_dir fork_fs_events_file_parent_child fs_event_close_in_callback
        fs_event_close_with_pending_delete_event fs_event_close_with_pending_event fs_event_getpath fs_event_immediate_close
        fs_event_no_callback_after_close fs_event_no_callback_on_close fs_event_start_and_close fs_event_stop_in_cb
        fs_event_watch_dir fs_event_watch_file fs_event_watch_file_current_dir fs_event_watch_file_exact_path
        fs_event_watch_file_twice queue_foreach_delete""",
    "there is no UDP": """
        getsockname_udp handle_fileno udp_alloc_cb_fail udp_bind udp_bind_reuseaddr udp_connect udp_create_early udp_dgram_too_big
        udp_mmsg udp_multicast_interface udp_multicast_join udp_multicast_ttl udp_no_autobind udp_open udp_open_bound
        udp_open_connect udp_options udp_ref3 udp_send_and_recv udp_send_hang_loop udp_send_immediate udp_send_unreachable
        udp_sendmmsg_error udp_try_send watcher_cross_stop""",
    "there is no IPv6": """
        tcp6_local_connect_timeout tcp6_ping_pong tcp6_ping_pong_vec tcp_bind6_error_addrinuse tcp_bind6_error_addrnotavail
        tcp_bind6_error_fault tcp_bind6_error_inval tcp_bind6_localhost_ok tcp_create_early_bad_bind udp_connect6
        udp_create_early_bad_bind udp_dual_stack udp_ipv6_only udp_multicast_interface6 udp_options6""",
    "the job cannot list network interfaces": "ip6_addr_link_local platform_output",
    "a server is told another port than its client has": "getsockname_tcp",
    "the job cannot make a pseudo-terminal": "tty_pty",
    "a Unix socket stands for TCP, and ends differently": "not_readable_nor_writable_on_read_error tcp_read_stop_start tcp_rst",
}.items() for test in tests.split()]
