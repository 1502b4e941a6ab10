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
WRITABLE_FOLDERS = ('/job', '/out', '/tmp', '/dev/shm', '/home')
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
    gc.collect()
    gc.freeze()  # a collection would write to every object, and so copy its page
    for thing in template_main, vars(template_main):  # these two are the job's, and have to be collected at its end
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


def flush(streams):
    """Returns whether all of them could be flushed."""
    has_failed = False
    for stream in streams:
        try:
            if not stream.closed:
                stream.flush()
        except Exception:
            has_failed = True
    return not has_failed


def closing_order(thing):
    return max((place for place, kind in enumerate(LAYERS) if issubclass(type(thing), kind)), default=-1)


class LastStep:
    """Finalizing the template's modules would copy every page that they have, so the interpreter is not shown them.

    It finalizes the job's modules as usual, and then drops this object, which finalizes whatever else the job made.
    """

    def __init__(self):
        main = vars(template_main)
        # The interpreter takes __file__ away unless the job raised SystemExit, whose status cannot be read here.
        has_returned = '__file__' not in main and '__cached__' not in main and hasattr(main.get('__loader__'), 'path')
        is_flushed = flush([sys.stdout, sys.stderr])
        self.has_succeeded = has_returned and is_flushed and 'last_value' not in vars(sys)

    def __del__(self):
        if not _thread._count():  # a daemon thread may be in the middle of using them
            for thing in sorted(objects_of_the_job(lambda kind: hasattr(kind, '__del__')), key=closing_order):
                if thing is not self:
                    call_finalizer(ctypes.py_object(thing))
        if self.has_succeeded and flush([sys.stdout, sys.stderr]):
            exit_from_c(0)


def before_finalization():
    """The first exit handler to be registered, and so the last to run."""
    flush(stream for stream in objects_of_the_job(lambda kind: kind in WRITERS)
          if stream is not sys.stdout and stream is not sys.stderr)
    last_module.step = LastStep()
    for name in template_names:
        sys.modules.pop(name, None)
    sys.modules[last_module.__name__] = last_module
    globals().pop('template_main')


call_finalizer, exit_from_c = ctypes.pythonapi.PyObject_CallFinalizer, ctypes.pythonapi.exit
template_main, last_module = sys.modules['__main__'], type(sys)('sbxrun-last')
template_modules, template_names = [last_module], []
atexit.register(before_finalization)
restore_search_path()
import_real_sitecustomize()
preload()
template_files = set(os.listdir())
template_names += [name for name in sys.modules if name not in ('__main__', 'sys', 'builtins')]
template_modules += map(sys.modules.get, template_names)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(template_modules))
become_fork()
receive_job()
if __name__ not in sys.modules:
    raise ImportError(name=__name__)  # site.py takes this to mean that there is no sitecustomize
