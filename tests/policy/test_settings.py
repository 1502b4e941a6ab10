"""run.settings: a program gets its own settings from /etc and /var, and none of the host's secrets."""
import os
import shutil

import pytest

from harness import output_of

# The test's own folders are mounted over the host's, in a mount namespace that ends with the script.
SET_UP = """set -e
for place in etc var/lib usr/local/share usr/bin; do
    mkdir -p upper/$place work/$place; mount -t overlay -o lowerdir=/$place,upperdir=upper/$place,workdir=work/$place none /$place
done
mkdir -p /etc/widget/conf.d /var/lib/widget /usr/local/share/widget /etc/unrelated
echo colour=blue > /etc/widget/main.conf; echo table > /var/lib/widget/table; echo plain > /etc/unrelated/conf
ln -s /etc/widget/main.conf /var/lib/widget/table /usr/local/share/widget
printf '#!/bin/sh\\ncat /usr/local/share/widget/*; find /etc/widget /etc/unrelated -type f 2>/dev/null; true' > /usr/bin/widget
chmod 755 /usr/bin/widget
"""
SHOWN = ["colour=blue", "table", "/etc/widget/main.conf"]


def with_widget(root, script):
    root.mkdir("memory")
    done = root.outside("unshare", "-m", "bash", "-c", f"mount -t tmpfs none memory; cd memory; {SET_UP}{script}")
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("job", ["-x widget", "-p sh -c 'widget | cat'", "-p python -c 'import os; os.system(\"widget\")'",
                                 "-p python -c 'import subprocess as s; s.run(\"widget\")'",
                                 "-p node -c 'require(\"child_process\").execSync(\"widget\", {stdio: \"inherit\"})'",
                                 "-s run.settings=always -p sh -c '$(echo tegdiw | tr -d x | rev)'"])
def test_settings_that_a_program_links_to_come_with_it(root, job):
    assert with_widget(root, f"$SBXRUN {job}") == SHOWN


def test_no_secret_comes_with_them(root):
    secrets = ["password = hunter2", "<password>hunter2</password>", "//host/:_authToken=abc", "index-url = https://abc@host/simple",
               "machine host login me password hunter2", "-----BEGIN PRIVATE KEY-----", '"api_key": "abc"', "# DB_PWD=old",
               "SECRET_KEY=abcdef", "DB_PASS=letmein", "GITHUB_PAT=abcdef", "env[DB_PASSWORD] = letmein", "url = https://host/?auth=a1b2c3d4"]
    script = "".join(f"echo '{text}' > /etc/widget/conf.d/{number}\n" for number, text in enumerate(secrets))
    script += "cd /etc/widget; echo a > private; chmod 640 private; echo a > server.key; mkdir -m 700 closed; echo a > closed/a; cd /\n"
    assert with_widget(root, script + "$SBXRUN -x widget") == SHOWN
    assert with_widget(root, script + "$SBXRUN --explain -x widget | grep -c 'widget.*may hold a secret'") == ["16"]


def test_java_works_without_the_password_of_the_hosts_proxy(root):
    script = r"""for file in /etc/java-*/net.properties; do echo http.proxyPassword=hunter2 >> $file; done
        $SBXRUN -x sh -c 'cat /etc/java-*/net.properties' | grep ^http.proxyPassword | sort -u
        echo 'class A { public static void main(String[] a) { System.out.println(java.net.ProxySelector.getDefault().select(
              java.net.URI.create("http://a.test/")).get(0).type()); } }' > A.java
        $SBXRUN -t 60 A.java; $SBXRUN -t 60 -s network.allow=a.test:80 A.java"""
    assert with_widget(root, script) == ["http.proxyPassword=", "DIRECT", "HTTP"]


@pytest.mark.parametrize("middle, is_shown", [("<key>a</key>", True), ("<password>hunter2</password>", False),
                                              ("https://$(printf %0999d 0)@host/", False)])
def test_large_file_of_one_line_is_searched_too(root, middle, is_shown):
    script = f"""half() {{ yes '<item key="name"/>' | head -60000 | tr -d '\\n'; }}
                 {{ half; printf %s "{middle}"; half; }} > /etc/widget/large.xml; $SBXRUN -x widget"""
    assert ("/etc/widget/large.xml" in with_widget(root, script)) == is_shown


@pytest.mark.parametrize("job", [["-x", "true"], ["-p", "python", "-c", "import math; print(sum([1]))"],
                                 ["-p", "python", "-c", "import math\n# Do not make git do this."],
                                 ["-s", "run.settings=never", "-x", "git"]])
def test_trivial_job_does_not_search_for_them(user, job):
    user.outside("strace", "-o", "calls", "-e", "openat,openat2", user.binary, "--explain", *job)
    assert '"/usr"' not in (calls := (user.folder / "calls").read_text()) and "libc" in calls and '"/var/lib"' not in calls


@pytest.mark.parametrize("profile, code", [("python", "import git"), ("node", "require('git')"), ("python", "f(usetex=True)"),
                                           ("perl", "`git`")])
def test_job_that_may_start_a_program_through_a_library_searches_for_them(user, profile, code):
    user.outside("strace", "-o", "calls", "-e", "openat,openat2", user.binary, "--explain", "-p", profile, "-c", code)
    assert '"/var/lib"' in (user.folder / "calls").read_text()


@pytest.mark.parametrize("command, name, text, printed", [
    ("Rscript", "m.R", "cat(sum(1:10))", "55"),
    ("pdflatex", "t.tex", r"\documentclass{article}\begin{document}$x^2$\end{document}", "Output written on t.pdf"),
    ("php", "m.php", "<?php var_dump(ctype_alpha('a'));", "bool(true)")])
def test_real_program(caller, command, name, text, printed):
    if not shutil.which(command, path=os.defpath):
        pytest.skip(f"{command} is not installed")
    assert printed in output_of(caller.result("-t", "60", "-i", caller.write(name, text), "-x", command, name))
