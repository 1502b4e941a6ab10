"""The loader for --warm. The template's Python imports it as sitecustomize, before it opens the job file.

It imports the modules, and then waits in C for sandboxes that want a fork. Only a fork goes on from there, with its
walls already up: it waits for its job, and returns to the interpreter, which runs the job file as it always does.
The template never sees a job. src/run/warm/ describes the descriptors.
"""
import _thread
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


def restore_search_path():
    loader_folder, _, original = os.environ.pop('PYTHONPATH').partition(':')
    sys.path.remove(loader_folder)
    if original:
        os.environ['PYTHONPATH'] = original
    else:
        sys.path.remove(os.getcwd())  # added by the empty entry after the colon


def import_real_sitecustomize():
    del sys.modules[__name__]
    try:
        __import__(__name__)
    except ImportError:
        pass


def refuse(why):
    os.write(CHANNEL, why + b'\n')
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
    prepare_to_fork()
    ctypes.pythonapi.PyOS_BeforeFork()
    os.write(CHANNEL, b'\n')
    serve_forks(REQUESTS)
    after_fork()  # this also seeds `random`
    if 'numpy.random' in sys.modules:
        sys.modules['numpy.random'].seed(memoryview(os.urandom(32)).cast('I').tolist())


def receive_job():
    for name in os.listdir('/job'):
        if name not in template_files and name.partition('.')[0] in sys.modules and (name.endswith('.py') or '.' not in name):
            refuse(b'one of its files has the name of a module that is already imported')
    os.write(CHANNEL, b'\n')
    received = b''
    while True:
        more = os.read(CHANNEL, 65536)
        if not more:
            break
        received += more
    os.close(CHANNEL)
    args = [os.fsdecode(arg) for arg in received.split(b'\0')[:-1]]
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


def hide_template():
    """The last exit handler. The interpreter then ends as it always does, with the status that only it knows.

    It is not shown the template's modules, because finalizing them would copy every page that they have.
    """
    for stream in objects_of_the_job(lambda kind: kind in WRITERS):
        if stream is not sys.stdout and stream is not sys.stderr:
            flush(stream)
    for name in template_names:
        sys.modules.pop(name, None)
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
    fork_and_receive_job()
    return None  # the file is no archive or folder


call_finalizer = ctypes.pythonapi.PyObject_CallFinalizer
last_module = type(sys)('sbxrun-last')
template_modules, template_names, template_files = [last_module], [], set()
atexit.register(hide_template)
restore_search_path()
import_real_sitecustomize()
preload()
if os.path.dirname(sys.argv[0]) == os.getcwd() and sys.argv[0].endswith('.py'):
    sys.path_hooks.insert(0, before_job_file)
else:
    fork_and_receive_job()  # as with -m, the interpreter runs something else first
if __name__ not in sys.modules:
    raise ImportError(name=__name__)  # site.py takes this to mean that there is no sitecustomize
