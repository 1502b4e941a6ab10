/* Chooses how strictly a file is judged, from its name, and reads it. The file may be hostile. */
#include "policy/secrets/file.h"

#include "policy/secrets/unnamed.h"
#include "policy/secrets/words.h"
#include "policy/tools/host_files.h"
#include "util/fd.h"
#include "util/memory.h"
#include "util/path.h"
#include "util/sha256.h"

#include <fnmatch.h>
#include <string.h>

enum {
    MAX_SMALL_BYTES = 128 << 10,
    MAX_SETTINGS_BYTES = 8 << 20,
    SAMPLE_BYTES = 512,
    MAX_KEY_BYTES = 16 << 10
};
/* They follow enum text_kind, as a further way to check a file. */
enum { CHECK_WHOLE_TEXT = TEXT_KINDS, CHECK_GENERATED, CHECK_CERTIFICATES };
/* A flag that is added to a kind of text. */
enum { HAS_TELLING_NAME = 0x80 };

static const char code_suffixes[] = " ac adb ads am astro c cbl cc cjs clj cmake cpp cs css cts cu cxx dart "
                                    "el erl ex exs f f90 fs go groovy h hh hpp"
                                    " hs in inc ino ipp java jl js jsx kt l lua m m4 mjs ml mm mts nim pas "
                                    "php pl pm pp proto pxd py pyi pyx r rb rbs"
                                    " rs scala scss sol svelte swift t tcl ts tsx v vim vue y zig ";
static const char prose_suffixes[] = " adoc csv htm html ipynb markdown md org pod rst tex tsv txt ";
/* Compilers' products, media, and tables of names. */
static const char unread_suffixes[] =
    " a beam bmp class d dll dylib flac gch gif gz hi ico jar jfc jpeg jpg map mo mp3 mp4 npy o obj parquet "
    "pch pdf"
    " png po pyc rlib rmeta so svg tif tiff ttf wasm wav webp whl woff woff2 xz zip zst ";
static const char secret_suffixes[] = " agekey env kdb keytab p8 pkcs12 ppk secret secrets token ";
static const char settings_words[] =
    " conf config configuration credentials creds env keys local secret secrets settings ";
static const char test_words[] =
    " conftest cy example examples fixtures sample samples spec test testdata tests ";
static const char manual_words[] = " changelog contributing doc docs readme ";
static const char telling_words[] = " accounts apikey auth cred credentials creds key keyfile keys login "
                                    "logins pass passwd password passwords"
                                    " private pw recovery secret secrets token userlist wallet ";

static struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

static bool has_suffix_among(const char *list, const char *name)
{
    const char *suffix = path_suffix(name);
    return *suffix && is_among(list, bytes_of(suffix + 1));
}

const char *original_name(const char *name)
{
    size_t length = strlen(name), stem = length - strlen(path_suffix(name));
    if (length > 2 && name[0] == '#' && name[length - 1] == '#')
        return arena_bytes(name + 1, length - 2);
    if (length > 1 && name[length - 1] == '~')
        return arena_bytes(name, length - 1);
    if (name[0] == '.' && fnmatch(".?*.sw[a-p]", name, 0) == 0)
        return arena_bytes(name + 1, stem - 1);
    return stem && has_suffix_among(" backup bak old orig save ", name) ? arena_bytes(name, stem) : NULL;
}

bool path_names_secret(const char *path)
{
    const char *name = path_name(path), *suffix = path_suffix(name);
    struct bytes stem = {name, strlen(name) - (suffix == name ? 0 : strlen(suffix))};
    if (has_suffix_among(secret_suffixes, name))
        return !same(name, "go.env");
    /* Code and documents that are about secrets have such names too. */
    if (*suffix && suffix != name &&
        !has_suffix_among(" cfg conf csv ini json properties toml txt yaml yml ", name))
        return false;
    const char *before = name > path ? memrchr(path, '/', (size_t)(name - 1 - path)) : NULL,
               *folder = before ? before + 1 : path;
    return name_ends_with_secret(stem) || is_among(" token .token pw .pw .pass ", stem) ||
           (name > path &&
            is_among(" secrets .secrets .credentials ",
                     (struct bytes){folder, (size_t)(name - 1 - folder)}) &&
            !starts_with(name, ".git"));
}

static enum text_kind kind_by_name(const char *path)
{
    const char *name = path_name(path), *original = original_name(name);
    name = original ? original : name;
    /* Next.js makes up keys for each build, and does not start without them. */
    if (fnmatch("?(*/).next/*-manifest.js?(on)", path, FNM_EXTMATCH) == 0)
        return TEXT_TEST;
    /* An id or a checksum looks as random as a key. */
    if (fnmatch(
            "?(*[-_.])@(cache|checksum|digest|etag|fingerprint|hash|md5|sha+([0-9])?(sum)|stamp|uuid)?(.txt)",
            name, FNM_EXTMATCH | FNM_CASEFOLD) == 0 ||
        fnmatch("*[-_.]id?(.txt)", name, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        return TEXT_TEST;
    if (has_suffix_among(code_suffixes, name))
        return has_part_among(test_words, bytes_of(path))       ? TEXT_TEST
               : has_part_among(settings_words, bytes_of(name)) ? TEXT_SETTINGS_IN_CODE
                                                                : TEXT_CODE;
    if (has_suffix_among(" bats feature ", name) ||
        (has_suffix_among(" bash sh ", name) && has_part_among(" test tests ", bytes_of(path))))
        return TEXT_TEST;
    if (has_suffix_among(" jsonl log ", name))
        return TEXT_EXAMPLE;
    bool is_prose = has_suffix_among(prose_suffixes, name);
    if (has_part_among(is_prose ? manual_words : " example fixtures sample testdata ", bytes_of(path)) ||
        (is_prose && has_part_among(test_words, bytes_of(path))))
        return TEXT_EXAMPLE;
    return is_prose ? TEXT_PROSE : TEXT_SETTINGS;
}

/* A script with no suffix is code, unless it is a shell's, where a bare word is a value. Rust keeps tests
 * beside the code. */
static enum text_kind kind_by_content(enum text_kind kind, const char *text)
{
    if ((kind == TEXT_CODE || kind == TEXT_SETTINGS_IN_CODE) && strstr(text, "#[cfg(test)]"))
        return TEXT_TEST;
    size_t line = strcspn(text, "\n");
    return kind == TEXT_SETTINGS && starts_with(text, "#!") && !memmem(text, line, "sh", 2) ? TEXT_CODE
                                                                                            : kind;
}

/* A private key or a PKCS #12 file in DER: a sequence as long as the file, which opens with a small version
 * number. */
static bool is_binary_key(const struct buffer *content, off_t size)
{
    const unsigned char *bytes = (const unsigned char *)content->data;
    if (content->length < 16 || size > MAX_KEY_BYTES)
        return false;
    size_t head = bytes[1] == 0x82 ? 4 : bytes[1] == 0x81 ? 3 : 2;
    size_t length = head == 4 ? (size_t)bytes[2] << 8 | bytes[3] : bytes[head - 1];
    return bytes[0] == 0x30 && head + length == (size_t)size && bytes[head] == 2 && bytes[head + 1] == 1 &&
           bytes[head + 2] <= 3;
}

static bool is_utf16(struct buffer *text)
{
    return starts_with(buffer_text(text), "\xff\xfe") || starts_with(buffer_text(text), "\xfe\xff");
}

/* Windows tools write UTF-16, in which the ASCII of a secret has a NUL beside each letter. */
static void drop_nuls_of_utf16(struct buffer *text)
{
    size_t kept = 0;
    if (!is_utf16(text))
        return;
    for (size_t i = 2; i < text->length; i++)
        if (text->data[i])
            text->data[kept++] = text->data[i];
    buffer_truncate(text, kept);
}

static bool has_only_certificates(const char *text)
{
    size_t count = 0;
    for (const char *at = text; (at = strstr(at, "-----BEGIN ")); at++, count++)
        if (!starts_with(at, "-----BEGIN CERTIFICATE-") &&
            !starts_with(at, "-----BEGIN TRUSTED CERTIFICATE-"))
            return false;
    return count;
}

static int judge(int file, const struct stat *status, unsigned check)
{
    bool has_telling_name = check & HAS_TELLING_NAME;
    check &= ~(unsigned)HAS_TELLING_NAME;
    char sample[SAMPLE_BYTES];
    scoped_buffer text = {.limit = MAX_SETTINGS_BYTES};
    if (check == TEXT_HTTP_CACHE) {
        if (lseek(file, MAX(status->st_size - MAX_SMALL_BYTES, 0), SEEK_SET) < 0 ||
            buffer_read(&text, file) < 0)
            return -1;
        return secret_in_text((struct bytes){text.data, text.length}, TEXT_HTTP_CACHE) != NULL;
    }
    ssize_t got = read_some(file, sample, sizeof sample);
    if (got < 0)
        return -1;
    buffer_add(&text, sample, (size_t)got);
    if (is_binary_key(&text, status->st_size))
        return true;
    if (memchr(sample, 0, (size_t)got) && !is_utf16(&text))
        return check == CHECK_WHOLE_TEXT || check == CHECK_CERTIFICATES;
    if (got == sizeof sample && buffer_read(&text, file) < 0)
        return errno == EFBIG ? check != CHECK_GENERATED : -1;
    drop_nuls_of_utf16(&text);
    if (check == CHECK_CERTIFICATES)
        return !has_only_certificates(buffer_text(&text)) ||
               secret_in_text((struct bytes){text.data, text.length}, TEXT_PROSE);
    struct bytes content = {buffer_text(&text), text.length};
    enum text_kind kind =
        kind_by_content(check < TEXT_KINDS ? (enum text_kind)check : TEXT_SETTINGS, content.data);
    return secret_in_text(content, kind) ||
           (check < TEXT_KINDS && has_unnamed_secret(content, kind, has_telling_name));
}

/* `if_unread` is the answer for a file that has gone, is empty, or cannot be read. */
static int check_file(struct clean_files *clean, const struct walk_entry *entry, unsigned check,
                      bool if_unread)
{
    struct stat status;
    if (fstatat(entry->folder, entry->name, &status, 0) < 0)
        return errno == ENOENT || errno == EACCES || errno == ELOOP ? if_unread : -1;
    if (!S_ISREG(status.st_mode) || !status.st_size ||
        ((check & ~(unsigned)HAS_TELLING_NAME) < TEXT_HTTP_CACHE && status.st_size > MAX_SMALL_BYTES))
        return if_unread;
    if (clean_files_have(clean, &status, check))
        return false;
    scoped_fd file = openat(entry->folder, entry->name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) < 0)
        return errno == ENOENT || errno == EACCES || errno == ELOOP || errno == ENXIO ? if_unread : -1;
    int verdict = S_ISREG(status.st_mode) ? judge(file, &status, check) : if_unread;
    if (verdict == 0)
        clean_files_add(clean, &status, check);
    return verdict;
}

int file_holds_secret(struct clean_files *clean, const struct walk_entry *entry, const char *path)
{
    if (has_suffix_among(unread_suffixes, path))
        return 0;
    bool is_telling = has_part_among(telling_words, bytes_of(path_name(path)));
    return check_file(clean, entry, kind_by_name(path) | (is_telling ? HAS_TELLING_NAME : 0), false);
}

int settings_hold_secret(struct clean_files *clean, const struct walk_entry *entry, bool must_be_text)
{
    return check_file(clean, entry, must_be_text ? CHECK_WHOLE_TEXT : CHECK_GENERATED, false);
}

int request_holds_secret(struct clean_files *clean, const struct walk_entry *entry)
{
    return check_file(clean, entry, TEXT_HTTP_CACHE, false);
}

int file_is_certificates(struct clean_files *clean, const struct walk_entry *entry)
{
    int has_more = check_file(clean, entry, CHECK_CERTIFICATES, true);
    return has_more < 0 ? -1 : !has_more;
}

const char *file_without_secrets(const char *path)
{
    scoped_buffer text = {.limit = MAX_SMALL_BYTES};
    scoped_buffer kept = {0};
    if (buffer_read_file(&text, AT_FDCWD, path) < 0 || strlen(buffer_text(&text)) != text.length ||
        !add_without_secrets(&kept, (struct bytes){buffer_text(&text), text.length}) ||
        kept.length == text.length)
        return NULL;
    return arena_string(buffer_text(&kept));
}

bool file_is_as_conda_installed(const char *path)
{
    const char *name = path_name(path), *package = arena_format("%.*s-", (int)strcspn(name, "."), name);
    string_list records = paths_matching(path_parent(path_parent(path)), "conda-meta/*.json");
    FOR_EACH (record, records) {
        scoped_buffer text = {.limit = MAX_SMALL_BYTES};
        scoped_buffer digests = {.limit = MAX_SETTINGS_BYTES};
        char digest[SHA256_HEX + 1];
        if (!starts_with(path_name(*record), package) || buffer_read_file(&text, AT_FDCWD, path) < 0 ||
            buffer_read_file(&digests, AT_FDCWD, *record) < 0)
            continue;
        sha256_of(buffer_text(&text), text.length, digest);
        if (strstr(buffer_text(&digests), digest))
            return true;
    }
    return false;
}
