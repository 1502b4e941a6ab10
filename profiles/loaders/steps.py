"""The loader for live sessions of Python, and for run.display. It runs code as a notebook runs a cell.

With arguments it runs that file once. With none it runs steps; src/README.md describes descriptor 3.
"""
import ast
import atexit
import builtins
import importlib
import io
import itertools
import linecache
import os
import signal
import stat
import sys

OUT_FOLDER = os.environ.get('SBXRUN_OUT', '/out')
VALUE_FILE = os.environ.pop('SBXRUN_DISPLAY', None)
TOP_LEVEL_AWAIT = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
COROUTINE_FLAG = 0x80
CANNOT_RUN, NOT_FOUND, KILLED_BY_SIGINT = 126, 127, 130
MAX_MAGICS = 1000
# The forms of a rich display, best first: the media type, the method that gives it, and the file's suffix.
FORMS = [('image/png', '_repr_png_', 'png'), ('image/jpeg', '_repr_jpeg_', 'jpg'), ('image/gif', '', 'gif'),
         ('image/svg+xml', '_repr_svg_', 'svg'), ('application/pdf', '_repr_pdf_', 'pdf'),
         ('text/html', '_repr_html_', 'html'), ('text/markdown', '_repr_markdown_', 'md'),
         ('text/latex', '_repr_latex_', 'tex'), ('application/json', '_repr_json_', 'json'),
         ('application/javascript', '_repr_javascript_', 'js')]
BINARY_SUFFIXES = 'png', 'jpg', 'gif', 'pdf'
# The text of their values says all that the rich form does.
TEXT_LIBRARIES = 'pandas', 'polars', 'sympy'

main = type(sys)('__main__')
main.__builtins__ = builtins
own_module, sys.modules['__main__'] = sys.modules['__main__'], main
figure_count = 0
event_loop = None


class UsageError(Exception):
    """A mistake that needs no traceback."""


def next_figure_path(suffix: str) -> str:
    global figure_count
    while True:
        figure_count += 1
        path = os.path.join(os.path.dirname(VALUE_FILE), f'figure-{figure_count}.{suffix}')
        if not os.path.exists(path):
            return path


def call_display_method(value: object, name: str, **options: object) -> object:
    """As in Jupyter, a method that fails costs only its form. Metadata that comes with the data is dropped."""
    try:
        data = getattr(value, name)(**options) if hasattr(type(value), name) else None
    except NotImplementedError:
        return None
    except Exception as error:
        print(f'{type(value).__name__}.{name} failed: {error!r}', file=sys.stderr)
        return None
    return data[0] if isinstance(data, tuple) and data else data


def save_form(data: object, suffix: str) -> str:
    if not isinstance(data, (str, bytes)):
        import json
        data = json.dumps(data, default=str)
    elif isinstance(data, str) and suffix in BINARY_SUFFIXES:
        import base64
        data = base64.b64decode(data)
    path = next_figure_path(suffix)
    with open(path, 'wb') as file:
        file.write(data if isinstance(data, bytes) else data.encode(errors='replace'))
    return path


def save_best_form(bundle: dict, value: object = None) -> str:
    for media_type, method, suffix in FORMS:
        data = bundle.get(media_type) or call_display_method(value, method)
        if data:
            return save_form(data, suffix)
    other = next((media_type for media_type in bundle if media_type != 'text/plain'), None)
    return save_form({other: bundle[other]}, 'json') if other else ''


def is_plain_table(value: object) -> bool:
    kind = type(value)
    return kind.__module__.partition('.')[0] in TEXT_LIBRARIES and kind.__name__ != 'Styler'


def save_rich_form(value: object) -> str:
    """Returns the file's path, or nothing if the value has only its text."""
    figures, pyplot = sys.modules.get('matplotlib.figure'), sys.modules.get('matplotlib.pyplot')
    if not VALUE_FILE or isinstance(value, type) or is_plain_table(value):
        return ''
    if figures and isinstance(value, figures.Figure):
        path = next_figure_path('png')
        try:
            value.savefig(path, format='png', bbox_inches='tight')
        finally:
            if pyplot:
                pyplot.close(value)
        return path
    if isinstance(value, getattr(sys.modules.get('plotly.basedatatypes'), 'BaseFigure', ())):
        return save_form(value.to_html(include_plotlyjs='cdn'), 'html')
    bundle = call_display_method(value, '_repr_mimebundle_', include=None, exclude=None)
    path = save_best_form(bundle if isinstance(bundle, dict) else {}, value)
    if not path:
        call_display_method(value, '_ipython_display_')
    return path


def is_picture(path: str) -> bool:
    return path.endswith(('.png', '.jpg'))


def describe(value: object, path: str) -> str:
    return f'<{type(value).__name__}, saved as {path}>' if path and not is_picture(path) else repr(value)


def save_open_figures(*_: object, **__: object) -> None:
    pyplot = sys.modules.get('matplotlib.pyplot')
    for number in pyplot.get_fignums() if hasattr(pyplot, 'get_fignums') else []:
        save_rich_form(pyplot.figure(number))


class DisplayHandle:
    """What display() gives for a display_id. An update is shown as one more display."""

    def display(self, value: object, **options: object) -> None:
        display(value, raw=options.get('raw', False))

    update = display


def display(*values: object, raw: bool = False, display_id: object = None, **_: object) -> object:
    for value in values:
        is_bundle = raw and VALUE_FILE and isinstance(value, dict)
        path = save_best_form(value) if is_bundle else save_rich_form(value)
        if not is_picture(path):
            print(describe(value, path))
    return DisplayHandle() if display_id else None


def show(value: object, *_: object, **__: object) -> None:
    display(value)


def replace_display(module: object) -> None:
    module.display = display
    if VALUE_FILE:
        module.publish_display_data = lambda data, *_, **__: display(data, raw=True)
        module.clear_output = lambda *_, **__: None


def use_text_bars(module: object) -> None:
    """A widget needs a browser."""
    module.tqdm = module.tqdm_notebook = module.std_tqdm


def use_fork(module: object) -> None:
    """Only a forked process has the functions that a step defined."""
    module._default_context._default_context = module._concrete_contexts['fork']


AFTER_IMPORT = {
    'matplotlib.pyplot': lambda module: VALUE_FILE and setattr(module, 'show', lambda *_, **__: save_open_figures()),
    'matplotlib.figure': lambda module: VALUE_FILE and setattr(module.Figure, 'show', show),
    'PIL.Image': lambda module: VALUE_FILE and setattr(module.Image, 'show', show),
    'plotly.io._renderers': lambda module: VALUE_FILE and setattr(module, 'show', show),
    'IPython.core.display_functions': replace_display,
    'IPython.display': replace_display,
    'tqdm.notebook': use_text_bars,
    'multiprocessing.context': use_fork,
}


class AfterImport:
    """Changes a module once a step has imported it, so that the loader itself imports none of them."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> object:
        if name not in AFTER_IMPORT:
            return None
        finders = [finder for finder in sys.meta_path if finder is not AfterImport and hasattr(finder, 'find_spec')]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and not isinstance(spec.loader, type):
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (execute(module), AFTER_IMPORT[name](module))[0]
        return spec


def expand(command: str, names: dict) -> str:
    """Puts in the values of {expression} and $name, where they have one."""
    parts, at = [], 0
    while at < len(command):
        end, text = at + 1, None
        try:
            if command[at] == '{' and not command.endswith('$', 0, at):
                close = command.index('}', at)
                if '{' not in command[end:close]:
                    text, end = str(eval(command[end:close], names)), close + 1
            elif command[at] == '$':
                name = ''.join(itertools.takewhile(lambda letter: letter.isalnum() or letter == '_', command[end:]))
                text, end = str(names[name]), end + len(name)
        except Exception:
            pass
        parts.append(command[at] if text is None else text)
        at = end
    return ''.join(parts)


def run_program(args: list, captures: bool = False) -> object:
    import subprocess
    sys.stdout.flush()
    try:
        return subprocess.run(args, stdout=subprocess.PIPE if captures else None, errors='replace')
    except FileNotFoundError:
        raise UsageError(f'{args[0]}: command not found') from None


def format_time(seconds: float) -> str:
    scale, unit = next(((scale, unit) for scale, unit in ((1, 's'), (1e3, 'ms'), (1e6, 'μs')) if seconds * scale >= 0.9995),
                       (1e9, 'ns'))
    return f'{seconds:.0f} s' if seconds >= 999.5 else f'{seconds * scale:.3g} {unit}'


def time_code(code: str, name: str, names: dict = None) -> object:
    import resource
    import time
    before, started = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
    value = run_code(code, name, names)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
    user, system = after.ru_utime - before.ru_utime, after.ru_stime - before.ru_stime
    print(f'CPU times: user {format_time(user)}, sys: {format_time(system)}, total: {format_time(user + system)}')
    print(f'Wall time: {format_time(wall)}')
    return value


def time_repeatedly(line: str, body: str, names: dict) -> object:
    """With a body, the rest of the line is the setup."""
    import statistics
    import timeit
    import types
    options = {'n': 0, 'r': 7}
    while line[:2] in ('-n', '-r', '-o', '-q'):
        letter, line = line[1], line[2:].lstrip()
        options[letter] = True
        if letter in 'nr':
            number, _, line = line.partition(' ')
            if not number.isdecimal() or not int(number):
                raise UsageError(f'%timeit -{letter} needs a number above 0')
            options[letter], line = int(number), line.lstrip()
    timer = timeit.Timer(body or line, line if body else 'pass', globals=names)
    loops = options['n'] or timer.autorange()[0]
    times = [total / loops for total in timer.repeat(options['r'], loops)]
    mean, deviation = statistics.mean(times), statistics.pstdev(times)
    if 'q' not in options:
        print(f'{format_time(mean)} ± {format_time(deviation)} per loop (mean ± std. dev. of '
              f'{len(times)} run{"s" * (len(times) > 1)}, {loops:,} loop{"s" * (loops > 1)} each)')
    return types.SimpleNamespace(average=mean, stdev=deviation, best=min(times), worst=max(times), timings=times,
                                 loops=loops, repeat=len(times)) if 'o' in options else None


def write_cell(words: list, body: str) -> None:
    paths = [word for word in words if word not in ('-a', '--append')]
    if len(paths) != 1:
        raise UsageError('%%writefile takes one file name, and -a to append')
    path, appends = os.path.expanduser(paths[0]), len(words) > 1
    action = 'Writing' if not os.path.exists(path) else 'Appending to' if appends else 'Overwriting'
    with open(path, 'a' if appends else 'w', encoding='utf-8', errors='surrogateescape') as file:
        file.write(body if body.endswith('\n') else body + '\n')
    print(action, path)


def run_script(shell: str, words: list, body: str) -> None:
    if words[:1] not in ([], ['-s']):
        raise UsageError(f'%%{shell} takes only -s and the arguments for the script')
    main._exit_code = run_command([shell, '-c', body, shell, *words[1:]])
    find_new_modules()
    if main._exit_code:
        sys.exit(main._exit_code)


def refuse_magic(name: str) -> None:
    raise UsageError(f'the magic {name} is not offered here; only !command, %matplotlib, %pip, %time and %timeit are, '
                     'and on the first line %%bash, %%sh, %%time, %%timeit and %%writefile')


def cell_magic(code: str, name: str) -> object:
    import shlex
    start = code.index('%%')
    line, _, body = code[start:].partition('\n')
    magic_name, _, rest = line.strip().partition(' ')
    if magic_name == '%%time':  # blank lines keep the numbers in a traceback right
        return time_code('\n' * (code.count('\n', 0, start) + 1) + body, name)
    if magic_name == '%%timeit':
        return time_repeatedly(rest.strip(), body, vars(main))
    if magic_name == '%%writefile':
        return write_cell(shlex.split(expand(rest, vars(main))), body)
    if magic_name in ('%%bash', '%%sh'):
        return run_script(magic_name[2:], shlex.split(expand(rest, vars(main))), body)
    return refuse_magic(magic_name)


def magic(line: str, captures: bool) -> object:
    frame = sys._getframe(1)
    names = {**frame.f_globals, **frame.f_locals}
    name, _, rest = line.partition(' ')
    if name == '%matplotlib':
        return None
    if name == '%time':
        return time_code(rest.strip(), '<timed>', None if frame.f_locals is frame.f_globals else names)
    if name == '%timeit':
        return time_repeatedly(rest.strip(), '', names)
    if name == '%pip':
        import shlex
        line = f'!{shlex.quote(sys.executable)} -m pip {rest}'
    if not line.startswith('!'):
        refuse_magic(name)
    shell = '/bin/bash' if os.path.exists('/bin/bash') else '/bin/sh'
    done = run_program([shell, '-c', expand(line[1:], names)], captures)
    main._exit_code = done.returncode
    find_new_modules()
    return done.stdout.splitlines() if captures else None


def find_new_modules() -> None:
    site = sys.modules.get('site')
    if site and site.ENABLE_USER_SITE and site.USER_SITE not in sys.path and os.path.isdir(site.USER_SITE):
        site.addsitedir(site.USER_SITE)
    importlib.invalidate_caches()


def magic_in(line: str) -> str:
    """The magic that is the whole line, or that it assigns to names. Empty if there is none."""
    targets, _, value = line.partition('=')
    are_names = targets.strip() and all(letter.isalnum() or letter in '_., ' for letter in targets.lstrip())
    text = (value if are_names else line).lstrip()
    is_command = text.startswith('!') and not text.startswith('!=')
    return text if is_command or (text.startswith('%') and text.lstrip('%')[:1].isalpha()) else ''


def parse(code: str, name: str) -> ast.Module:
    """A line is taken for a magic only if Python stops at it, so none in a string or an expression is."""
    lines = code.split('\n')
    for _ in range(MAX_MAGICS):
        try:
            return compile('\n'.join(lines), name, 'exec', ast.PyCF_ONLY_AST | TOP_LEVEL_AWAIT)
        except SyntaxError as error:
            index = (error.lineno or 0) - 1
            line = lines[index].rstrip() if 0 <= index < len(lines) else ''
            command, end = magic_in(line), index + 1
            if not command:
                raise
            before = line[:-len(command)]
            while command.endswith('\\') and end < len(lines):
                command, lines[end], end = command[:-1] + lines[end].rstrip(), '', end + 1
            if command.startswith('%%'):
                refuse_magic(command.split()[0])
            lines[index] = f'{before}__sbxrun_magic__({command!r}, {"=" in before})'
    raise UsageError(f'more than {MAX_MAGICS} magics in one step')


def evaluate(tree: ast.AST, name: str, mode: str, names: dict = None) -> object:
    global event_loop
    code = compile(tree, name, mode, TOP_LEVEL_AWAIT)
    value = eval(code, names or vars(main))
    if not code.co_flags & COROUTINE_FLAG:
        return value
    import asyncio
    event_loop = event_loop if event_loop and not event_loop.is_closed() else asyncio.new_event_loop()
    asyncio.set_event_loop(event_loop)
    task = event_loop.create_task(value)
    try:
        return event_loop.run_until_complete(task)
    finally:
        task.cancel()


def run_code(code: str, name: str, names: dict = None) -> object:
    """Returns the value of the last expression."""
    if code.lstrip().startswith('%%'):
        return cell_magic(code, name)
    tree = parse(code, name)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) and (VALUE_FILE or name == '<timed>') else None
    evaluate(tree, name, 'exec', names)
    return last and evaluate(ast.Expression(last.value), name, 'eval', names)


def run_cell(code: str, name: str) -> None:
    linecache.cache[name] = (len(code), None, code.splitlines(True), name)
    find_new_modules()
    value = run_code(code, name)
    if VALUE_FILE and value is not None and not code.rstrip().endswith(';'):
        builtins._ = value
        text = describe(value, save_rich_form(value))
        with open(VALUE_FILE, 'w', errors='backslashreplace') as file:
            file.write(text)


def report(error: BaseException) -> None:
    """Prints the traceback, less the loader's frames and the event loop's that lead to the step."""
    import traceback
    summary = traceback.TracebackException.from_exception(error)
    while summary.stack and (summary.stack[0].filename == __file__ or '/asyncio/' in summary.stack[0].filename):
        del summary.stack[0]
    pending = [summary]
    while pending:
        part = pending.pop()
        part.stack[:] = [frame for frame in part.stack if frame.filename != __file__]
        pending += filter(None, [part.__cause__, part.__context__])
    sys.stderr.write(''.join(summary.format()))


def status_of(action: object, *args: object) -> int:
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return action(*args) or 0
        finally:
            signal.signal(signal.SIGINT, lambda *_: None)
    except SystemExit as leaving:
        if leaving.code is None or isinstance(leaving.code, int):
            return (leaving.code or 0) & 255
        print(leaving.code, file=sys.stderr)
    except UsageError as error:
        print(f'UsageError: {error}', file=sys.stderr)
    except BaseException as error:
        sys.last_type, sys.last_value, sys.last_traceback = type(error), error, error.__traceback__
        report(error)
        return KILLED_BY_SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 1


def run(code: str, name: str) -> int:
    loader = os.getpid()
    status = status_of(run_cell, code, name)
    if os.getpid() != loader:  # a child that the step forked
        flush()
        os._exit(status)
    return max(status, status_of(save_open_figures))


def run_command(args: list) -> int:
    status = run_program(args).returncode
    return status if status >= 0 else 128 - status


def run_step_command(args: list) -> int:
    """Fails as a shell would, since no Python of the step's is running."""
    try:
        return run_command(args)
    except KeyboardInterrupt:
        return KILLED_BY_SIGINT
    except UsageError as error:
        print(error, file=sys.stderr)
        return NOT_FOUND
    except OSError as error:
        print(f'{args[0]}: {error.strerror}', file=sys.stderr)
        return CANNOT_RUN


def flush() -> None:
    for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
        try:
            stream.flush()
        except (AttributeError, OSError, ValueError):
            pass


def find_objects(kind: type) -> list:
    import gc
    return [found for found in gc.get_objects() if issubclass(type(found), kind)]


def is_written_file(file: object) -> bool:
    try:
        return file.writable() and stat.S_ISREG(os.fstat(file.fileno()).st_mode)  # a pipe could block
    except io.UnsupportedOperation:  # as for a member of an archive
        return True
    except Exception:
        return False


def find_written_files() -> list:
    """Each comes before those that it may wrap."""
    files = filter(is_written_file, find_objects(io.IOBase.__base__))
    return sorted(files, key=lambda file: (not isinstance(file, io.TextIOBase), is_plain(file)))


def is_plain(file: object) -> bool:
    return isinstance(file, (io.BufferedWriter, io.BufferedRandom, io.FileIO))


def call_each(method: str, files: list) -> None:
    for file in files:
        try:
            getattr(file, method)()
        except Exception:
            pass


def close_files() -> None:
    """At its exit Python may close a file before what wraps it, and closes none that a thread can reach."""
    tars, zips = (find_objects(getattr(sys.modules.get(module), kind, ()))
                  for module, kind in (('tarfile', 'TarFile'), ('zipfile', 'ZipFile')))
    files = find_written_files()
    call_each('close', tars + [file for file in files if not is_plain(file)] + zips + files)


def has_output() -> bool:
    try:
        return any(not name.startswith('.') for name in os.listdir(OUT_FOLDER))
    except OSError:
        return False


def set_stdin(path: str) -> None:
    opened = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO that nobody writes to any more would block
    os.set_blocking(opened, True)
    os.set_inheritable(opened, True)
    if opened:
        os.dup2(opened, 0)
        os.close(opened)
    sys.stdin = open(0, errors='surrogateescape', closefd=False)


def read_fields(channel: int) -> object:
    parts = []
    while chunk := os.read(channel, 65536):
        *ended, rest = chunk.split(b'\0')
        for part in ended:
            yield os.fsdecode(b''.join([*parts, part]))
            parts = []
        parts.append(rest)


def serve() -> None:
    import fcntl
    channel, *streams = (fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 12) for fd in (3, 1, 2))
    os.close(3)
    sys.path[0] = ''
    atexit.register(close_files)
    fields = read_fields(channel)
    for marker in fields:
        kind, name, stdin, code = (next(fields) for _ in range(4))
        variables, args = ([next(fields) for _ in range(int(next(fields)))] for _ in range(2))
        os.environ.update(variable.split('=', 1) for variable in variables)
        sys.argv[:] = [name, *args]
        if not name.startswith('<'):
            main.__file__ = name
        set_stdin(stdin)
        status = status_of(run_step_command, args) if kind == 'command' else run(code.lstrip('\ufeff'), name)
        if has_output():
            call_each('flush', find_written_files())
        flush()
        for stream in streams:
            os.write(stream, f'{marker}{status:03}'.encode())
    call_each('flush', find_written_files())  # in case a thread never lets Python exit


def run_file() -> None:
    import tokenize
    del sys.argv[0]
    main.__file__ = sys.argv[0]
    sys.path[0] = os.path.dirname(os.path.realpath(main.__file__))
    if main.__file__.startswith('/in/sbxrun-'):  # code that was given as text, in place
        sys.path.insert(0, '')
    with tokenize.open(main.__file__) as file:
        code = file.read()
    sys.exit(run(code, main.__file__))


builtins.display, builtins.__sbxrun_magic__ = display, magic
sys.meta_path.insert(0, AfterImport)
for imported in AFTER_IMPORT.keys() & sys.modules.keys():
    AFTER_IMPORT[imported](sys.modules[imported])
if sys.argv[1:]:
    run_file()
else:
    serve()
