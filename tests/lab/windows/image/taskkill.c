/* taskkill /T /F /PID ID: ends a process and its descendants. Wine's own taskkill has no /T. */
#include <windows.h>

#include <stdlib.h>
#include <tlhelp32.h>

enum { NOT_FOUND = 128 };

static int end_tree(DWORD id) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    HANDLE process = OpenProcess(PROCESS_TERMINATE, FALSE, id);
    BOOL has_ended = process && TerminateProcess(process, 1);
    PROCESSENTRY32 entry = {.dwSize = sizeof entry};
    for (BOOL more = Process32First(snapshot, &entry); more; more = Process32Next(snapshot, &entry)) {
        if (entry.th32ParentProcessID == id) end_tree(entry.th32ProcessID);
    }
    return has_ended ? 0 : NOT_FOUND;
}

int main(int count, char **arguments) {
    return end_tree(strtoul(arguments[count - 1], NULL, 10));
}
