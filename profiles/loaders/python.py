"""The loader for run.preload. The sandbox's Python imports it as sitecustomize, before it opens the job file.

It imports the modules, waits for the job, and removes its own traces. src/README.md describes descriptor 3.
"""
import atexit
import gc
import io
import os
import sys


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


def preload(names):
    sys.path.insert(0, os.getcwd())
    for name in names:
        try:
            __import__(os.fsdecode(name))
        except BaseException as error:
            os.write(3, b'%s: %a\n' % (name, error))
            os._exit(1)
    sys.path.remove(os.getcwd())


def is_open_for_writing(thing):
    try:
        return issubclass(type(thing), io.IOBase.__base__) and thing.writable() and thing.fileno() >= 0
    except Exception:
        return False


def has_open_file():
    streams = [sys.stdout, sys.stderr]
    streams += [getattr(stream, 'buffer', None) for stream in streams]
    streams += [getattr(stream, 'raw', None) for stream in streams]
    return any(is_open_for_writing(thing) and all(thing is not stream for stream in streams) for thing in gc.get_objects())


def thaw_for_finalizers(must):
    """An object that a frozen module refers to is never finalized, so a file would lose its buffer. Only the job's are listed."""
    if must or any(hasattr(kind, '__del__') for kind in {id(type(thing)): type(thing) for thing in gc.get_objects()}.values()):
        gc.unfreeze()


def freeze_modules():
    """Later collections, including the one at exit, then skip the modules. They must not skip the job's variables."""
    preloaded = set(sys.modules)
    try:
        import ctypes
    except ImportError:
        return
    atexit.register(thaw_for_finalizers, has_open_file())
    gc.freeze()
    variables = ctypes.py_object(vars(sys.modules['__main__']))
    ctypes.pythonapi.PyObject_GC_UnTrack(variables)
    ctypes.pythonapi.PyObject_GC_Track(variables)
    for name in set(sys.modules) - preloaded:
        del sys.modules[name]


restore_search_path()
import_real_sitecustomize()
with open(3, 'rb') as channel:
    preload([line.strip() for line in iter(channel.readline, b'\n')])
    freeze_modules()
    os.write(3, b'\n')
    args = [os.fsdecode(arg) for arg in channel.read().split(b'\0')[:-1]]
sys.argv += args
getattr(sys, 'orig_argv', []).extend(args)
if __name__ not in sys.modules:
    raise ImportError(name=__name__)  # site.py takes this to mean that there is no sitecustomize
