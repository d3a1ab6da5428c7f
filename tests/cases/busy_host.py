"""The background activity of a busy host: a build loop, a web server that takes uploads, and a cron
daemon.

incidents.py stages its incidents among these. Each runs until something creates `stop`.
"""

import glob
import http.server
import os
import subprocess
import time

ADDRESS = '192.0.2.10'
SOURCE_FILE_COUNT = 40
MAKEFILE = """app: $(patsubst %.c,%.o,$(wildcard *.c))
\tcc -o app.new $^ && mv app.new app
%.o: %.c config.h
\tcc -c $< -o $@
config.h: configure.sh
\tsh configure.sh > $@
"""
MAIN = """#include <stdio.h>
#include "config.h"
int main(void) {
#ifdef EXTRA
    fputs("token", fopen(EXTRA, "w"));
#endif
}
"""


def write_file(path, text):
    os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
    with open(path, 'w') as file:
        file.write(text)


def install():
    """Creates the files that the three daemons work on."""
    write_file('project/Makefile', MAKEFILE)
    write_file('project/configure.sh', 'echo "#define VERSION 1"\n')
    write_file('project/main.c', MAIN)
    for number in range(SOURCE_FILE_COUNT):
        name = ''.join(chr(ord('a') + digit) for digit in divmod(number, 26))
        write_file(f'project/{name}.c', f'#include <stdio.h>\n#include "config.h"\nint {name}_;\n')
    for number in range(30):
        write_file(f'www/page{number}.html', 'hello')
    write_file('www/status.cgi', 'date\n')
    write_file('cron.d/rotate', 'date >> cron.log\n')
    write_file('cron.d/report', '/usr/local/bin/report >> report.log\n')


def is_running():
    return not os.path.exists('stop')


def build():
    while is_running():
        subprocess.run('rm -f *.o; make -s -j2 && ./app', shell=True, cwd='project', check=True)


def cron():
    while is_running():
        for table in sorted(glob.glob('cron.d/*')):
            with open(table) as jobs:
                for job in jobs.read().splitlines():
                    subprocess.run(job, shell=True)
        time.sleep(0.1)


class SiteHandler(http.server.BaseHTTPRequestHandler):
    def respond(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        name, _, query = self.path.partition('?')
        with open('www' + name, 'rb') as file:
            body = file.read()
        if name.endswith('.cgi'):
            body = subprocess.run(['sh', 'www' + name, query], capture_output=True).stdout
        self.respond(body)

    def do_PUT(self):
        write_file('www' + self.path, self.rfile.read(int(self.headers['Content-Length'])).decode())
        self.respond(b'')

    def log_message(self, text, *values):
        with open('access.log', 'a') as log:
            print(text % values, file=log)


def web():
    """Serves `www`, and publishes its port as the name of a directory."""
    server = http.server.ThreadingHTTPServer((ADDRESS, 0), SiteHandler)
    server.timeout = 0.1
    os.mkdir(f'port={server.server_port}')
    while is_running():
        server.handle_request()
