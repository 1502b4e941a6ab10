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
    for name in os.listdir():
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


def spare_template_modules():
    """The last exit handler. The interpreter then finalizes only the job's own modules, which is much quicker."""
    for thing in gc.get_objects():  # the job's only, since the template's are frozen
        if isinstance(thing, WRITERS) and thing is not sys.stdout and thing is not sys.stderr:
            try:
                thing.flush()
            except (OSError, ValueError):
                pass
    for name in template_names:
        sys.modules.pop(name, None)


template_modules, template_names = [], []
atexit.register(spare_template_modules)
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
