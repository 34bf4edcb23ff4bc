/* A Windows program for the tests to run, wait for and kill. Its arguments are steps, which it takes in order. */
#include <winsock2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BROKEN = 99 };

static PROCESS_INFORMATION start(char *line, DWORD flags) {
    STARTUPINFOA startup = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES};
    PROCESS_INFORMATION child;
    startup.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
    startup.hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE);
    startup.hStdError = GetStdHandle(STD_ERROR_HANDLE);
    if (!CreateProcessA(NULL, line, NULL, NULL, TRUE, flags, NULL, NULL, &startup, &child)) exit(BROKEN);
    return child;
}

static DWORD exit_code(PROCESS_INFORMATION child) {
    DWORD code;
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
    return code;
}

/* Runs a line in a job object with these limits, as a host does. */
static DWORD run_in_job(DWORD limits, char *line) {
    HANDLE job = CreateJobObjectA(NULL, NULL);
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION information = {.BasicLimitInformation.LimitFlags = limits};
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &information, sizeof information);
    QueryInformationJobObject(job, JobObjectExtendedLimitInformation, &information, sizeof information, NULL);
    fprintf(stderr, "limits read back: %lu\n", information.BasicLimitInformation.LimitFlags);
    PROCESS_INFORMATION child = start(line, CREATE_SUSPENDED);
    AssignProcessToJobObject(job, child.hProcess);
    ResumeThread(child.hThread);
    return exit_code(child);
}

/* Appends a line to a file, and keeps the file open with this sharing mode. */
static void hold(const char *path, DWORD sharing, const char *text) {
    DWORD written;
    HANDLE file = CreateFileA(path, FILE_APPEND_DATA, sharing, NULL, OPEN_ALWAYS, 0, NULL);
    if (file == INVALID_HANDLE_VALUE) exit(BROKEN);
    WriteFile(file, text, strlen(text), &written, NULL);
    WriteFile(file, "\r\n", 2, &written, NULL);
}

static void flood(int megabytes) {
    static char block[1000000];
    DWORD written;
    for (size_t at = 0; at < sizeof block; at++) block[at] = at % 100 == 99 ? '\n' : 'x';
    while (megabytes--) WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), block, sizeof block, &written, NULL);
}

/* Answers every HTTP request on a port of the loopback. */
static void serve(int port) {
    static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok";
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    char request[4096];
    WSADATA unused;
    WSAStartup(MAKEWORD(2, 2), &unused);
    SOCKET server = socket(AF_INET, SOCK_STREAM, 0);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (bind(server, (struct sockaddr *)&address, sizeof address) || listen(server, 8)) exit(BROKEN);
    for (;;) {
        SOCKET client = accept(server, NULL, NULL);
        if (recv(client, request, sizeof request, 0) > 0) send(client, reply, sizeof reply - 1, 0);
        closesocket(client);
    }
}

static void note_pid(void) {
    FILE *pids = fopen("pids", "a");
    fprintf(pids, "%lu\n", GetCurrentProcessId());
    fclose(pids);
}

static BOOL is_alive(DWORD pid) {
    HANDLE process = OpenProcess(SYNCHRONIZE, FALSE, pid);
    return process && WaitForSingleObject(process, 0) == WAIT_TIMEOUT;
}

static BOOL exists(const char *path) { return GetFileAttributesA(path) != INVALID_FILE_ATTRIBUTES; }

static DWORD number(const char *word) { return strtoul(word, NULL, 0); }

int main(int count, char **word) {
    while (*++word) {
        const char *step = *word;
        if (!strcmp(step, "say")) puts(*++word);
        else if (!strcmp(step, "warn")) fprintf(stderr, "%s\n", *++word);
        else if (!strcmp(step, "cat")) for (int c; (c = getchar()) != EOF;) putchar(c);
        else if (!strcmp(step, "flood")) flood(number(*++word));
        else if (!strcmp(step, "exit")) ExitProcess(number(*++word));
        else if (!strcmp(step, "stay")) Sleep(INFINITE);
        else if (!strcmp(step, "until")) for (word++; !exists(*word);) Sleep(20);
        else if (!strcmp(step, "exists")) return !exists(*++word);
        else if (!strcmp(step, "serve")) serve(number(*++word));
        else if (!strcmp(step, "pid")) note_pid();
        else if (!strcmp(step, "alive")) return !is_alive(number(*++word));
        else if (!strcmp(step, "kill")) return !TerminateProcess(OpenProcess(PROCESS_TERMINATE, 0, number(*++word)), 1);
        else if (!strcmp(step, "start")) printf("%lu\n", start(*++word, 0).dwProcessId);
        else if (!strcmp(step, "code")) printf("%#lx\n", exit_code(start(*++word, 0)));
        else if (!strcmp(step, "in-job")) return run_in_job(number(word[1]), word[2]);
        else if (!strcmp(step, "hold")) {
            hold(word[1], number(word[2]), word[3]);
            word += 3;
        } else return BROKEN;
        fflush(NULL);
    }
}
