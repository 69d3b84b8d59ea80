/* shutdown /r /t SECONDS ...: logs its command line, and asks the host's `init` for a reboot. */
#include <windows.h>

#include <stdio.h>
#include <string.h>

enum { ALREADY_SCHEDULED = 1190 };

int main(int count, char **arguments) {
    FILE *log = fopen("C:\\lab\\shutdown.log", "ab");
    if (!log) return ERROR_ACCESS_DENIED;
    fprintf(log, "%s\n", GetCommandLineA());

    const char *delay = "30";
    for (int index = 1; index + 1 < count; index++) {
        if (!strcmp(arguments[index], "/t")) delay = arguments[index + 1];
    }
    HANDLE request = CreateFileA("C:\\lab\\reboot-after", GENERIC_WRITE, 0, NULL, CREATE_NEW, 0, NULL);
    if (request == INVALID_HANDLE_VALUE) return ALREADY_SCHEDULED;
    DWORD written;
    return !WriteFile(request, delay, strlen(delay), &written, NULL);
}
