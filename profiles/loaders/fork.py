"""The loader for --warm. The template's Python imports it as sitecustomize, before it opens the job file.

It imports the modules, and then waits in C for sandboxes that want a fork. Only a fork goes on from there, with its
walls already up: it waits for its job, and returns to the interpreter, which runs the job file as it always does.
The template never sees a job. src/run/warm/ describes the descriptors.
"""
import _thread
import _weakref
import atexit
import ctypes
import gc
import io
import os
import sys

CHANNEL, REQUESTS, FORKER = 3, 4, 5
WRITABLE_FOLDERS = ('/job', '/out', '/tmp', '/dev/shm', '/home', os.getcwd(), os.path.expanduser('~'))
WRITERS = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
LAYERS = (io.TextIOWrapper, io.BufferedIOBase, io.BufferedWriter, io.BufferedRandom, io.FileIO)  # the outermost first
# Read at the start, and not by getenv: by the dynamic loader, the C library, site.py, and OpenMP.
EARLY_PREFIXES = (b'LD_', b'GLIBC_', b'MALLOC_', b'LC_', b'LANG', b'LOCPATH', b'GCONV_PATH', b'NLSPATH', b'TZ', b'PYTHON', b'_PYTHON',
                  b'__PYVENV', b'OMP_', b'GOMP_', b'KMP_')
RETURN = compile('', '', 'exec').co_code[-2]  # the instruction with which a file ends
WORD = ctypes.sizeof(ctypes.c_void_p)


def restore_search_path():
    loader_folder, _, original = os.environ.pop('PYTHONPATH').partition(':')
    sys.path.remove(loader_folder)
    if original:
        os.environ['PYTHONPATH'] = original
    else:
        sys.path.remove(os.getcwd())  # added by the empty entry after the colon


def restore_preloaded_libraries() -> None:
    original = os.environ.pop('LD_PRELOAD').rpartition(':')[0]
    if original:
        os.environ['LD_PRELOAD'] = original


def watch_variables() -> None:
    """Notes each name that Python code uses from here on. What site.py has run already is searched as text."""
    def noting(convert: object, note: object) -> object:
        return lambda name: (convert(name), early_variables.add(note(name)))[0]

    for environment in os.environ, os.environb:
        key_functions.append((environment, environment.encodekey, environment.decodekey))
        environment.encodekey = noting(environment.encodekey, os.fsencode)
        environment.decodekey = noting(environment.decodekey, lambda _: b'*')  # they are all being listed
    folders = tuple(folder for folder in sys.path if folder.endswith('-packages') and os.path.isdir(folder))
    paths = [os.path.join(folder, name) for folder in folders for name in os.listdir(folder) if name.endswith('.pth')]
    sources = [getattr(module, '__file__', None) or '' for module in list(sys.modules.values())]
    paths += [path for path in sources if path.startswith(folders)]
    for path in filter(os.path.isfile, paths):
        with open(path, 'rb') as file:
            early_variables.update(text for text in file.read().replace(b'"', b"'").split(b"'") if text.isupper())


def stop_watching_variables(forker: ctypes.PyDLL) -> None:
    for environment, encode, decode in key_functions:
        environment.encodekey, environment.decodekey = encode, decode
    forker.variables_read.restype = ctypes.c_char_p
    names = (forker.variables_read() or b'').split()
    early_variables.update(names if b'PYTHONPATH' in names else [b'*'])  # it reads that one for certain


def find_script_fields() -> None:
    """Finds the two pointers to the script's name in the interpreter's PyConfig, whose layout each release changes."""
    def read(address: int, size: int) -> bytes:
        try:
            return os.pread(memory, size, address)
        except (OSError, OverflowError):
            return b''

    def word(address: int) -> int:
        return int.from_bytes(read(address, WORD), sys.byteorder)

    get_config = getattr(ctypes.pythonapi, '_Py_GetConfig', ctypes.pythonapi.PyInterpreterState_Main)
    get_config.restype = ctypes.c_void_p
    start, name = get_config(), bytes(ctypes.create_unicode_buffer(sys.argv[0]))
    fields = range(start, start + 100 * WORD, WORD)
    try:
        memory = os.open('/proc/self/mem', os.O_RDONLY)
    except OSError:
        return
    arguments = (word(field + WORD) for field in fields if word(field) == len(sys.argv))
    for candidates in fields, arguments:  # run_filename, and argv.items[0]
        script_fields.append(next((field for field in candidates if read(word(field), len(name)) == name), 0))
    os.close(memory)


def is_archive(path: str) -> bool:
    for hook in sys.path_hooks:
        try:
            return bool(hook(path))
        except ImportError:
            pass
    return False


def change_script(path: str) -> None:
    """The interpreter then runs this file by its own means, as if the command line had named it."""
    if not script_fields or not all(script_fields) or is_archive(path):
        refuse(b'the template cannot run its file')
    name, allocate = bytes(ctypes.create_unicode_buffer(path)), ctypes.pythonapi['PyMem_RawMalloc']
    allocate.restype = ctypes.c_void_p
    for field in script_fields:
        ctypes.c_void_p.from_address(field).value = ctypes.memmove(allocate(ctypes.c_size_t(len(name))), name, len(name))


def import_real_sitecustomize():
    del sys.modules[__name__]
    try:
        __import__(__name__)
    except ImportError:
        pass


def refuse(why):
    os.write(CHANNEL, why + b'\n')
    os.read(CHANNEL, 1)  # an exit now could be seen before the answer
    os._exit(1)


def preload():
    with open(CHANNEL, 'rb', closefd=False) as channel:
        names = [line.strip() for line in iter(channel.readline, b'\n')]
    sys.path.insert(0, os.getcwd())
    for name in names:
        try:
            __import__(os.fsdecode(name))
        except BaseException as error:
            refuse(b'%s: %a' % (name, error))
    sys.path.remove(os.getcwd())
    if _thread._count():
        refuse(b'a module has started a thread, which a fork would lack')


def prepare_to_fork():
    sys.stdout.flush()
    sys.stderr.flush()
    # Libraries such as OpenBLAS stop their threads at the first fork, and start them again when they are needed.
    child = os.fork()
    if not child:
        os._exit(0)
    os.waitpid(child, 0)
    for folder in list(sys.path_importer_cache):
        if folder.startswith(WRITABLE_FOLDERS):
            del sys.path_importer_cache[folder]
    compile('def f(a: int = 1): return [f"{a}", 1.5]', '', 'exec')  # what this sets up, no fork has to
    gc.collect()
    gc.freeze()  # a collection would write to every object, and so copy its page
    main = sys.modules['__main__']
    for thing in main, vars(main):  # these two are the job's, and have to be collected at its end
        ctypes.pythonapi.PyObject_GC_UnTrack(ctypes.py_object(thing))
        ctypes.pythonapi.PyObject_GC_Track(ctypes.py_object(thing))


def become_fork():
    forker = ctypes.PyDLL('/proc/self/fd/%d' % FORKER)
    os.close(FORKER)
    serve_forks, after_fork = forker.serve_forks, ctypes.pythonapi.PyOS_AfterFork_Child
    stop_watching_variables(forker)
    prepare_to_fork()
    ctypes.pythonapi.PyOS_BeforeFork()
    os.write(CHANNEL, b'\n')
    serve_forks(REQUESTS)
    after_fork()  # this also seeds `random`
    if 'numpy.random' in sys.modules:
        sys.modules['numpy.random'].seed(memoryview(os.urandom(32)).cast('I').tolist())


def check_names(folder: str, known: set) -> None:
    for name in os.listdir(folder):
        if name not in known and name.partition('.')[0] in sys.modules and (name.endswith('.py') or '.' not in name):
            refuse(b'one of its files has the name of a module that is already imported')


def change_job_file(old: str, new: str) -> None:
    if os.path.dirname(new) != os.getcwd():
        check_names(os.path.dirname(new), set())
    if sys.argv[0] == old:
        change_script(new)
    elif old not in sys.argv:
        refuse(b'the template cannot run its file')
    for words in sys.argv, getattr(sys, 'orig_argv', []):
        words[:] = [new if word == old else word for word in words]


def read_until(end: bytes) -> list:
    """Fields that end with a NUL. With no `end`, all that come."""
    received = more = os.read(CHANNEL, 65536)
    while more and not (end and received.endswith(end)):
        more = os.read(CHANNEL, 65536)
        received += more
    return received[:len(received) - len(end[1:])].split(b'\0')[:-1]


def receive_job():
    old_file, new_file, *names = read_until(b'\0\0')
    check_names('/job', template_files)
    if new_file != old_file:
        change_job_file(os.fsdecode(old_file), os.fsdecode(new_file))
    for name in names:
        if name in early_variables or name.startswith(EARLY_PREFIXES) or b'*' in early_variables:
            refuse(b'it sets %a, which may have been read when the template started' % os.fsdecode(name))
    os.write(CHANNEL, b'\n')
    fields = read_until(b'')
    os.close(CHANNEL)
    if names:
        os.environb.update(zip(names, fields))
    args = [os.fsdecode(arg) for arg in fields[len(names):]]
    sys.argv += args
    getattr(sys, 'orig_argv', []).extend(args)


def objects_of_the_job(is_wanted):
    """The template's are frozen, and so are not listed."""
    things = gc.get_objects()
    kinds = {id(kind) for kind in {id(type(thing)): type(thing) for thing in things}.values() if is_wanted(kind)}
    return [thing for thing in things if id(type(thing)) in kinds]


def flush(stream):
    try:
        stream.flush()
    except Exception:
        pass  # it is closed, or its finalizer will report this


def closing_order(thing):
    return max((place for place, kind in enumerate(LAYERS) if issubclass(type(thing), kind)), default=-1)


def finalize_leftovers():
    """Finalizes the job's objects that one of the template's still refers to."""
    if not _thread._count():  # a daemon thread may be in the middle of using them
        for thing in sorted(objects_of_the_job(lambda kind: hasattr(kind, '__del__') and kind is not LastStep), key=closing_order):
            call_finalizer(ctypes.py_object(thing))


class LastStep:
    """The interpreter drops this once it has finalized the job's modules."""

    def __del__(self):
        finalize_leftovers()
        if job_modules and not any(module() for module in job_modules):
            for stream in own_streams:
                flush(stream)
            c_exit(0)  # the rest only frees the template's objects, and would copy each of their pages


def note_main_frame(frame: object, event: str, _: object) -> None:
    """A profile function, which removes itself as the job file starts."""
    if event == 'call' and frame.f_globals.get('__name__') == '__main__':
        sys.setprofile(None)
        main_frames.append(frame)


def has_succeeded() -> bool:
    """Whether the job file was seen to run to its end, and nothing can change the exit status any more."""
    if sys.getprofile() is note_main_frame:
        sys.setprofile(None)
    frame = main_frames.pop() if main_frames else None
    if not frame or frame.f_code.co_code[frame.f_lasti] != RETURN or hasattr(sys, 'last_value') or _thread._count():
        return False
    try:  # the interpreter's last flush could fail, unless nothing is held back
        return all(stream is own and own.write_through and type(own.buffer) is io.FileIO and 'flush' not in vars(own)
                   for stream, own in zip((sys.stdout, sys.stderr), own_streams))
    except (AttributeError, ValueError):
        return False


def is_plain_module(module: object) -> bool:
    """One in C may have left work for the interpreter's last steps."""
    return type(module) is type(sys) and str(vars(module).get('__file__')).endswith('.py')


def hide_template():
    """The last exit handler. The interpreter then finalizes the job as it always does.

    It is not shown the template's modules, because finalizing them would copy every page that they have.
    """
    for stream in objects_of_the_job(lambda kind: kind in WRITERS):
        if stream is not sys.stdout and stream is not sys.stderr:
            flush(stream)
    for name in template_names:
        sys.modules.pop(name, None)
    modules = [module for name, module in sys.modules.items() if name not in ('__main__', 'sys', 'builtins')]
    if has_succeeded() and all(map(is_plain_module, modules)) and type(sys.modules.get('__main__')) is type(sys):
        job_modules.extend(map(_weakref.ref, [sys.modules['__main__'], *modules]))
    last_module.step = LastStep()
    sys.modules[last_module.__name__] = last_module


def fork_and_receive_job():
    template_files.update(os.listdir())
    template_names.extend(name for name in sys.modules if name not in ('__main__', 'sys', 'builtins'))
    template_modules.extend(map(sys.modules.get, template_names))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(template_modules))
    become_fork()
    receive_job()


def before_job_file(path):
    """A path hook. The interpreter asks it about the job file last of all, so a fork made here has the least left to do."""
    if path != sys.argv[0]:
        raise ImportError
    sys.path_hooks.remove(before_job_file)
    find_script_fields()
    own_streams.extend((sys.stdout, sys.stderr))
    fork_and_receive_job()
    if not sys.getprofile() and not sys.flags.inspect:
        sys.setprofile(note_main_frame)
    return None  # the file is no archive or folder


call_finalizer, c_exit = ctypes.pythonapi.PyObject_CallFinalizer, ctypes.pythonapi.exit
main_frames, job_modules, own_streams = [], [], []
last_module = type(sys)('sbxrun-last')
template_modules, template_names, template_files = [last_module], [], set()
early_variables, key_functions, script_fields = {b'HOME', b'PATH'}, [], []
atexit.register(hide_template)
restore_search_path()
restore_preloaded_libraries()
watch_variables()
import_real_sitecustomize()
preload()
if os.path.dirname(sys.argv[0]) == os.getcwd() and sys.argv[0].endswith('.py'):
    sys.path_hooks.insert(0, before_job_file)
else:
    fork_and_receive_job()  # as with -m, the interpreter runs something else first
if __name__ not in sys.modules:
    raise ImportError(name=__name__)  # site.py takes this to mean that there is no sitecustomize
