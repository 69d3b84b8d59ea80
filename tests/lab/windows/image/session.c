/* Starts the command line in LAB_COMMAND_LINE as WinRS and Windows' sshd do: with a hidden console,
 * three Windows pipes, and a job that ends all that is left in it. It passes on the exit code.
 * Without a console, PowerShell exits with 0 under Wine and runs nothing. */
#include <windows.h>

struct relay {
    HANDLE from, to;
    /* A Windows pipe can carry an empty write, while on a Unix pipe an empty read is the end. */
    BOOL is_from_windows;
};

static BOOL write_all(HANDLE to, const char *data, DWORD length) {
    DWORD written;
    for (; length; data += written, length -= written) {
        if (!WriteFile(to, data, length, &written, NULL)) return FALSE;
    }
    return TRUE;
}

static DWORD WINAPI copy(void *argument) {
    struct relay *relay = argument;
    char buffer[65536];
    DWORD length;
    while (ReadFile(relay->from, buffer, sizeof buffer, &length, NULL)) {
        if (!length && !relay->is_from_windows) break;
        if (!write_all(relay->to, buffer, length)) break;
    }
    CloseHandle(relay->from);
    CloseHandle(relay->to);
    return 0;
}

/* Joins one of our standard streams to a new pipe, and returns the end that the child inherits. */
static HANDLE connect_stream(DWORD stream, struct relay *relay) {
    HANDLE own = GetStdHandle(stream), reader, writer;
    SetHandleInformation(own, HANDLE_FLAG_INHERIT, 0);
    CreatePipe(&reader, &writer, NULL, 65536);
    BOOL is_input = stream == STD_INPUT_HANDLE;
    *relay = is_input ? (struct relay){own, writer, FALSE} : (struct relay){reader, own, TRUE};
    HANDLE inherited = is_input ? reader : writer;
    SetHandleInformation(inherited, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    return inherited;
}

int main(void) {
    static WCHAR line[32768];
    GetEnvironmentVariableW(L"LAB_COMMAND_LINE", line, ARRAYSIZE(line));
    SetEnvironmentVariableW(L"LAB_COMMAND_LINE", NULL);

    struct relay input, output, errors;
    STARTUPINFOW startup = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES};
    startup.hStdInput = connect_stream(STD_INPUT_HANDLE, &input);
    startup.hStdOutput = connect_stream(STD_OUTPUT_HANDLE, &output);
    startup.hStdError = connect_stream(STD_ERROR_HANDLE, &errors);

    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
    HANDLE job = CreateJobObjectW(NULL, NULL);
    SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);

    PROCESS_INFORMATION child;
    if (!CreateProcessW(NULL, line, NULL, NULL, TRUE, CREATE_NO_WINDOW | CREATE_SUSPENDED, NULL, NULL, &startup, &child)) {
        return 255;
    }
    AssignProcessToJobObject(job, child.hProcess);
    ResumeThread(child.hThread);
    CloseHandle(startup.hStdInput);
    CloseHandle(startup.hStdOutput);
    CloseHandle(startup.hStdError);

    CreateThread(NULL, 0, copy, &input, 0, NULL);
    HANDLE relays[] = {CreateThread(NULL, 0, copy, &output, 0, NULL), CreateThread(NULL, 0, copy, &errors, 0, NULL)};
    DWORD code;
    WaitForSingleObject(child.hProcess, INFINITE);
    GetExitCodeProcess(child.hProcess, &code);
    WaitForMultipleObjects(ARRAYSIZE(relays), relays, TRUE, INFINITE);
    ExitProcess(code);
}
