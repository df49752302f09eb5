/* Make one kind of call on a file, and say if it fails. Usage: call OP PATH */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utime.h>

static int list(const char *path)
{
    DIR *directory = opendir(path);
    return directory && readdir(directory) ? 0 : -1;
}

static int on_descriptor(const char *op, int fd)
{
    char byte = 'x';
    if (fd < 0) return -1;
    if (!strcmp(op, "read")) return read(fd, &byte, 1);
    if (!strcmp(op, "write")) return write(fd, &byte, 1);
    if (!strcmp(op, "close")) return write(fd, &byte, 1) == 1 ? close(fd) : -1;
    if (!strcmp(op, "fsync")) return fsync(fd);
    if (!strcmp(op, "lock")) return lockf(fd, F_TLOCK, 0);
    return 0;
}

static int call(const char *op, const char *path)
{
    struct stat status;
    if (!strcmp(op, "stat")) return stat(path, &status);
    if (!strcmp(op, "rename")) return rename(path, "other");
    if (!strcmp(op, "unlink")) return unlink(path);
    if (!strcmp(op, "mkdir")) return mkdir(path, 0755);
    if (!strcmp(op, "rmdir")) return rmdir(path);
    if (!strcmp(op, "listdir")) return list(path);
    if (!strcmp(op, "truncate")) return truncate(path, 1);
    if (!strcmp(op, "utime")) return utime(path, NULL);
    if (!strcmp(op, "chmod")) return chmod(path, 0600);
    if (!strcmp(op, "link")) return link(path, "other");
    if (!strcmp(op, "symlink")) return symlink("other", path);
    return on_descriptor(op, open(path, O_RDWR));
}

int main(int argc, char **argv)
{
    if (argc != 3) return 2;
    if (call(argv[1], argv[2]) >= 0) return 0;
    perror(argv[1]);
    return 1;
}
