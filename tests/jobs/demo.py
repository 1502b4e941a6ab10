import os
import socket

print("hello from", socket.gethostname(), "as uid", os.getuid())
print("my folder holds:", sorted(os.listdir(".")))
print("/home holds:", os.listdir("/home"))
print("my network interfaces:", [name for _, name in socket.if_nameindex()])
try:
    open("/usr/evil", "w")
except OSError as error:
    print("writing to /usr:", error.strerror)
