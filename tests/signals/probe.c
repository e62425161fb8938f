/* Does what its first argument names, and prints what it saw. It must print the same guarded and
 * unguarded. It is in C because Rust's standard library hides EINTR. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int handled, failed, is_armed, garbled;
static pid_t sender;

static void count(int signal) { handled++; }

/* Without SA_RESTART. */
static void catch(int signal) { sigaction(signal, &(struct sigaction){.sa_handler = count}, NULL); }

static void alarm_in(long first, long then) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, then}, {0, first}}, NULL);
}

static void say(const char *what, long result) {
    printf("%s: %s\n", what, result < 0 ? strerror(errno) : "ok");
}

static void say_end_of(pid_t child, int options) {
    int status = 0;
    if (waitpid(child, &status, options) != child) say("waitpid", -1);
    else if (WIFEXITED(status)) printf("exited %d\n", WEXITSTATUS(status));
    else if (WIFSIGNALED(status)) printf("killed by %d\n", WTERMSIG(status));
    else if (WIFSTOPPED(status)) printf("stopped by %d\n", WSTOPSIG(status));
    else puts("continued");
}

/* None of these calls has to wait. */
static void *make_calls(void *unused) {
    int pair[2];
    char byte = 0;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1};
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    while (!is_armed) usleep(1000);
    for (int round = 0; round < 150; round++) {
        int file = open("/dev/null", O_RDONLY);
        failed += file < 0;
        close(file);
        failed += sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, NULL) < 0;
        failed += sendmsg(pair[0], &message, 0) < 0 || recvmsg(pair[1], &message, 0) < 0;
    }
    return NULL;
}

/* Microseconds between alarms. If they came faster than a tracer passes them on, as they would on
 * an emulated machine, the program would never get further. */
static long bearable_period(void) {
    enum { ROUNDS = 20, SHORTEST = 500, LONGEST = 999999 };
    struct timeval start, end;
    gettimeofday(&start, NULL);
    for (int round = 0; round < ROUNDS; round++) raise(SIGALRM);
    gettimeofday(&end, NULL);
    handled = 0;
    long period = 3 * ((end.tv_sec - start.tv_sec) * 1000000 + end.tv_usec - start.tv_usec) / ROUNDS;
    return period < SHORTEST ? SHORTEST : period > LONGEST ? LONGEST : period;
}

static void storm(void) {
    pthread_t earlier, later;
    pthread_create(&earlier, NULL, make_calls, NULL);
    catch(SIGALRM);
    pthread_create(&later, NULL, make_calls, NULL);
    long period = bearable_period();
    pid_t child = fork();
    alarm_in(period, period);
    is_armed = 1;
    make_calls(NULL);
    if (child == 0) _exit(failed > 0);
    /* The other threads now get the signals. */
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    while (!handled) usleep(1000);
    pthread_sigmask(SIG_BLOCK, &alarms, NULL);
    pthread_join(earlier, NULL);
    pthread_join(later, NULL);
    printf("%s call failed\n", failed ? "some" : "no");
    say_end_of(child, 0);
}

static void check_value(int signal, siginfo_t *info, void *context) {
    garbled += info->si_value.sival_int != handled++ || info->si_code != SI_QUEUE;
    garbled += sender && info->si_pid != sender;
}

static void values(void) {
    enum { SIGNALS = 300 };
    sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = check_value, .sa_flags = SA_SIGINFO}, NULL);
    if ((sender = fork()) == 0) {
        for (int value = 0; value < SIGNALS; value++) sigqueue(getppid(), SIGRTMIN, (union sigval){value});
        _exit(0);
    }
    while (handled < SIGNALS) {
        int file = open("/dev/null", O_RDONLY);
        failed += file < 0;
        close(file);
    }
    printf("%d failed, %d garbled\n", failed, garbled);
    say_end_of(sender, 0);
}

/* The alarm repeats, in case the first comes before the call on a busy machine. */
static void blocking(void) {
    int pair[2], server = socket(AF_UNIX, SOCK_STREAM, 0);
    struct sockaddr_un address = {AF_UNIX, "socket"};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1}, .msg_iovlen = 1};
    chdir(getenv("TMPDIR"));
    mkfifo("fifo", 0600);
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    bind(server, (void *)&address, sizeof address);
    listen(server, 0);
    say("first connect", connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address));
    catch(SIGALRM);
    alarm_in(30000, 30000);
    say("open", open("fifo", O_RDONLY));
    say("recvmsg", recvmsg(pair[0], &message, 0));
    say("connect", connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&address, sizeof address));
    alarm_in(0, 0);
    unlink("fifo");
    unlink("socket");
}

/* Outside the scratch area the guard opens the FIFO, and so it is the guard that waits. */
static void shared_fifo(void) {
    char folder[] = "/tmp/probe-XXXXXX", fifo[32];
    sprintf(fifo, "%s/fifo", mkdtemp(folder));
    mkfifo(fifo, 0600);
    catch(SIGALRM);
    alarm_in(30000, 30000);
    say("open", open(fifo, O_WRONLY));
    alarm_in(0, 0);
    pid_t child = fork();
    if (child == 0) _exit(open(fifo, O_WRONLY));
    usleep(50000);
    kill(child, SIGTERM);
    say_end_of(child, 0);
    unlink(fifo);
    rmdir(folder);
}

static void jobs(void) {
    int ticks[2];
    char bytes[4096];
    catch(SIGUSR1);
    pipe2(ticks, O_NONBLOCK);
    pid_t child = fork();
    while (child == 0) {
        close(open("/dev/null", O_RDONLY));
        write(ticks[1], "", 1);
        usleep(1000);
    }
    kill(child, SIGSTOP);
    say_end_of(child, WUNTRACED);
    while (read(ticks[0], bytes, sizeof bytes) > 0) {}
    usleep(50000);
    printf("it %s\n", read(ticks[0], bytes, 1) > 0 ? "runs" : "rests");
    kill(child, SIGCONT);
    say_end_of(child, WCONTINUED);
    while (read(ticks[0], bytes, 1) < 0) usleep(1000);
    kill(child, SIGTERM);
    say_end_of(child, 0);
    if ((child = vfork()) == 0) _exit(7);
    say_end_of(child, 0);
}

static void *run_shell(void *unused) {
    execl("/bin/sh", "sh", "-c", "exit 5", NULL);
    return NULL;
}

static void *rest(void *unused) {
    for (;;) pause();
}

/* In every other round the first handler is set while another thread runs a program. */
static void exec_from_thread(void) {
    for (int round = 0; round < 20; round++) {
        pthread_t thread;
        pid_t child = fork();
        if (child == 0) {
            if (round % 2) catch(SIGUSR1);
            for (int index = 0; index < 8; index++) pthread_create(&thread, NULL, rest, NULL);
            pthread_create(&thread, NULL, run_shell, NULL);
            usleep(round * 20);
            catch(SIGUSR1);
            rest(NULL);
        }
        say_end_of(child, 0);
    }
}

static void tracers(void) {
    catch(SIGUSR1);
    pid_t child = fork();
    if (child == 0) {
        say("traceme", ptrace(PTRACE_TRACEME, 0, 0, 0));
        raise(SIGSTOP);
        _exit(3);
    }
    say_end_of(child, 0);
    ptrace(PTRACE_CONT, child, 0, 0);
    say_end_of(child, 0);
    for (int round = 0; round < 4; round++) {
        if ((child = fork()) == 0)
            for (;;) catch(SIGUSR2);
        if (round >= 2) {
            kill(child, SIGSTOP);
            say_end_of(child, WUNTRACED);
        }
        say("attach", ptrace(round % 2 ? PTRACE_ATTACH : PTRACE_SEIZE, child, 0, 0));
        kill(child, SIGKILL);
        for (int status = 0; waitpid(child, &status, 0) == child && !WIFSIGNALED(status);) {}
    }
}

/* SIGCHLD is ignored, and must not end the wait. */
static void ignored(void) {
    int ends[2], poller = epoll_create1(0);
    struct epoll_event event = {EPOLLIN};
    catch(SIGUSR1);
    pipe(ends);
    epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event);
    if (fork() == 0) _exit(usleep(30000));
    if (fork() == 0) _exit(usleep(100000) + write(ends[1], "", 1));
    say("epoll_wait", epoll_wait(poller, &event, 1, -1));
    while (wait(NULL) > 0) {}
}

static void signal_folder_of(pid_t process) {
    char name[32];
    sprintf(name, "/proc/%d", process);
    say("signal", syscall(SYS_pidfd_send_signal, open(name, O_DIRECTORY), SIGTERM, NULL, 0));
}

static void proc_folder(void) {
    pid_t child = fork();
    if (child == 0) rest(NULL);
    signal_folder_of(child);
    say_end_of(child, 0);
}

static void pid_namespace(void) {
    say("unshare", unshare(CLONE_NEWUSER | CLONE_NEWPID));
    pid_t first = fork();
    if (first == 0) {
        jobs();
        tracers();
        _exit(0);
    }
    say_end_of(first, 0);
}

int main(int count, char **words) {
    setbuf(stdout, NULL);
#define CASE(name) if (strcmp(words[1], #name) == 0) return name(), 0
    CASE(storm);
    CASE(values);
    CASE(blocking);
    CASE(shared_fifo);
    CASE(jobs);
    CASE(exec_from_thread);
    CASE(tracers);
    CASE(ignored);
    CASE(proc_folder);
    CASE(pid_namespace);
    if (strcmp(words[1], "signal") == 0) return signal_folder_of(atoi(words[2])), 0;
    return 2;
}
