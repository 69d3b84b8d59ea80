/* Does what CimCmdlets.psm1 cannot do in PowerShell.
 *   cim service NAME   prints the id of the service's process
 *   cim create         starts the command line in CIM_COMMAND_LINE outside our job, and prints its id */
#include <windows.h>

#include <stdio.h>
#include <string.h>

/* These are the return values of Win32_Process.Create. */
enum { SUCCESS = 0, UNKNOWN_FAILURE = 8 };

static int print_service_process(const char *name) {
    SERVICE_STATUS_PROCESS status = {0};
    DWORD size;
    SC_HANDLE service = OpenServiceA(OpenSCManagerA(NULL, NULL, 0), name, SERVICE_QUERY_STATUS);
    QueryServiceStatusEx(service, SC_STATUS_PROCESS_INFO, (BYTE *)&status, sizeof status, &size);
    printf("%lu", status.dwProcessId);
    return SUCCESS;
}

static int create_process(void) {
    /* With our own standard handles, the process would keep its caller's pipes open. */
    STARTUPINFOW startup = {.cb = sizeof startup, .dwFlags = STARTF_USESTDHANDLES};
    PROCESS_INFORMATION process;
    DWORD flags = CREATE_NO_WINDOW | CREATE_BREAKAWAY_FROM_JOB;
    if (!CreateProcessW(NULL, _wgetenv(L"CIM_COMMAND_LINE"), NULL, NULL, FALSE, flags, NULL, NULL, &startup, &process)) {
        return UNKNOWN_FAILURE;
    }
    printf("%lu", process.dwProcessId);
    return SUCCESS;
}

int main(int count, char **arguments) {
    if (count == 3 && !strcmp(arguments[1], "service")) return print_service_process(arguments[2]);
    if (count == 2 && !strcmp(arguments[1], "create")) return create_process();
    return UNKNOWN_FAILURE;
}
