/* A service that does nothing but run until it is stopped. The lab's MSI files install it. */
#include <windows.h>

static SERVICE_STATUS_HANDLE handle;
static HANDLE stopping;

static void report(DWORD state) {
    SERVICE_STATUS status = {.dwServiceType = SERVICE_WIN32_OWN_PROCESS, .dwCurrentState = state};
    if (state == SERVICE_RUNNING) status.dwControlsAccepted = SERVICE_ACCEPT_STOP;
    SetServiceStatus(handle, &status);
}

static void WINAPI obey(DWORD control) {
    if (control != SERVICE_CONTROL_STOP) return;
    report(SERVICE_STOP_PENDING);
    SetEvent(stopping);
}

static void WINAPI serve(DWORD count, char **arguments) {
    (void)count;
    stopping = CreateEventA(NULL, TRUE, FALSE, NULL);
    handle = RegisterServiceCtrlHandlerA(arguments[0], obey);
    report(SERVICE_RUNNING);
    WaitForSingleObject(stopping, INFINITE);
    report(SERVICE_STOPPED);
}

int main(void) {
    SERVICE_TABLE_ENTRYA services[] = {{"", serve}, {NULL, NULL}};
    return !StartServiceCtrlDispatcherA(services);
}
