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
                                 "-p sh -c '$(echo tegdiw | rev)'", "-s run.settings=auto -x widget", "-s run.settings=always -x widget"])
def test_settings_that_a_program_links_to_come_with_it(root, job):
    assert with_widget(root, f"$SBXRUN {job}") == SHOWN


def test_no_secret_comes_with_them(root):
    secrets = ["password = hunter2", "<password>hunter2</password>", "//host/:_authToken=abc", "index-url = https://abc@host/simple",
               "machine host login me password hunter2", "-----BEGIN PRIVATE KEY-----", '"api_key": "abc"', "# DB_PWD=old",
               "SECRET_KEY=abcdef", "DB_PASS=letmein", "GITHUB_PAT=abcdef", "env[DB_PASSWORD] = letmein",
               "url = https://host/?auth=a1b2c3d4"]
    script = "".join(f"echo '{text}' > /etc/widget/conf.d/{number}\n" for number, text in enumerate(secrets))
    script += "cd /etc/widget; echo a > private; chmod 640 private; echo a > server.key; mkdir -m 700 closed; echo a > closed/a; cd /\n"
    assert with_widget(root, script + "$SBXRUN -x widget") == SHOWN
    assert with_widget(root, script + "$SBXRUN --explain -x widget | grep -c 'widget.*may hold a secret'") == ["16"]


@pytest.mark.slow
def test_java_works_without_the_password_of_the_hosts_proxy(root):
    script = r"""for file in /etc/java-*/net.properties; do echo http.proxyPassword=hunter2 >> $file; done
        $SBXRUN -x sh -c 'cat /etc/java-*/net.properties' | grep ^http.proxyPassword | sort -u
        echo 'class A { public static void main(String[] a) { System.out.println(java.net.ProxySelector.getDefault().select(
              java.net.URI.create("http://a.test/")).get(0).type()); } }' > A.java
        $SBXRUN -t 60 A.java; $SBXRUN -t 60 -s network.allow=a.test:80 A.java"""
    assert with_widget(root, script) == ["http.proxyPassword=", "DIRECT", "DIRECT"]


@pytest.mark.parametrize("middle, is_shown", [("<key>a</key>", True), ("<password>hunter2</password>", False),
                                              ("https://$(printf %0999d 0)@host/", False)])
def test_large_file_of_one_line_is_searched_too(root, middle, is_shown):
    script = f"""half() {{ yes '<item key="name"/>' | head -60000 | tr -d '\\n'; }}
                 {{ half; printf %s "{middle}"; half; }} > /etc/widget/large.xml; $SBXRUN -x widget"""
    assert ("/etc/widget/large.xml" in with_widget(root, script)) == is_shown


def test_text_of_the_job_does_not_decide(root):
    code = 'print(open("/etc/widget/main.conf").read())'
    assert with_widget(root, f"$SBXRUN -p python -c '{code}'; $SBXRUN -s run.settings=never -p python -c '{code}' || echo no") == [
        "colour=blue", "no"]


# What changed in the last two seconds is not remembered.
REMEMBERED = """export XDG_CACHE_HOME=$PWD/cache; mkdir -p cache/sbxrun /etc/java-0 /usr/local/share/widget/deep
echo a=b > /etc/java-0/net.properties; sleep 3.1
searches() { strace -o calls -e openat,openat2 $SBXRUN --explain -x true > plan; grep -cE '"(main.conf|net.properties)"' calls || true; }
searches > /dev/null
"""


@pytest.mark.slow
def test_search_is_remembered_and_a_damaged_memo_changes_nothing(root):
    script = """grep /etc/ plan > first; searches; grep /etc/ plan | cmp - first
        sed -i s,s/etc/widget,s/etc/wodget, cache/sbxrun/memos/*; searches; grep /etc/ plan | cmp - first
        searches; chmod -t cache/sbxrun/memos/*; searches"""
    assert [count != "0" for count in with_widget(root, REMEMBERED + script)] == [False, True, False, True]


@pytest.mark.slow
def test_each_change_is_noticed_by_the_next_run(root):
    script = """$SBXRUN -s mounts.hide=main.conf -x test ! -e /etc/widget/main.conf
        mount -t tmpfs none /usr/local/share/widget/deep; ln -s /etc/unrelated/conf /usr/local/share/widget/deep
        $SBXRUN -x cat /etc/unrelated/conf; umount /usr/local/share/widget/deep; searches
        echo password=hunter2 >> /etc/java-0/net.properties; $SBXRUN -x cat /etc/java-0/net.properties
        touch -r /etc/widget/main.conf time; printf DB_PWD=abcd 1<> /etc/widget/main.conf; touch -r time /etc/widget/main.conf
        $SBXRUN -x test ! -e /etc/widget/main.conf"""
    assert with_widget(root, REMEMBERED + script) == ["plain", "0", "a=b", "password="]


@pytest.mark.parametrize("change", ["echo password=hunter2 >> /etc/widget/main.conf", "rm -r /etc/widget; mkfifo /etc/widget"])
@pytest.mark.slow
def test_run_that_finds_its_memo_outdated_starts_again_and_loses_no_input(root, change):
    script = f"""echo input > data; {change}
        echo piped | $SBXRUN -i data -p sh -c 'cat - data; cat /etc/widget/main.conf || echo absent'"""
    assert with_widget(root, REMEMBERED + script) == ["piped", "input", "absent"]


def test_memos_outside_the_cache_are_kept_from_the_job(root):
    script = """cp $SBXRUN sbxrun; mount -t tmpfs none /tmp; export HOME=/nonexistent; sleep 3.1; ./sbxrun -x true; ls /tmp
        ./sbxrun -s 'mounts.read_only=/tmp -> /host' -x find /host -type f"""
    assert with_widget(root, script) == ["sbxrun-memos-0"]


def test_run_leaves_nothing_in_a_home_with_no_cache(user):
    assert user.result("-x", "true")["status"] == "ok" and not (user.folder / ".cache").exists()


@pytest.mark.parametrize("command, name, text, printed", [
    ("Rscript", "m.R", "cat(sum(1:10))", "55"),
    ("pdflatex", "t.tex", r"\documentclass{article}\begin{document}$x^2$\end{document}", "Output written on t.pdf"),
    ("php", "m.php", "<?php var_dump(ctype_alpha('a'));", "bool(true)")])
def test_real_program(caller, command, name, text, printed):
    if not shutil.which(command, path=os.defpath):
        pytest.skip(f"{command} is not installed")
    assert printed in output_of(caller.result("-t", "60", "-i", caller.write(name, text), "-x", command, name))
