# Runs code that was given as text, with the current folder first on sys.path, as `python3 -c` does.
# This module becomes the job's __main__, so it leaves no name behind.
def prepare() -> object:
    import os
    import sys
    del sys.argv[0], globals()['prepare']
    globals()['__file__'] = sys.argv[0]
    if sys.path[0] == '/etc/sbxrun':
        sys.path[:1] = ['', os.path.dirname(sys.argv[0])]
    report = sys.excepthook

    def report_without_loader(kind: type, error: BaseException, trace: object) -> None:
        while trace and trace.tb_frame.f_code.co_filename == '/etc/sbxrun/in_place.py':
            trace = trace.tb_next
        report(kind, error.with_traceback(trace), trace)

    sys.excepthook = report_without_loader
    with open(sys.argv[0], 'rb') as file:
        return compile(file.read(), sys.argv[0], 'exec')


exec(prepare())
