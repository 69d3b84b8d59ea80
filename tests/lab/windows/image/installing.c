/* installing VERSION: the last action of the lab's MSI files. It adds the version to
 * C:\lab\installs.log, and then keeps the installation from ending while C:\lab\hold exists. */
#include <windows.h>

#include <stdio.h>

int main(int count, char **arguments) {
    FILE *log = fopen("C:\\lab\\installs.log", "ab");
    if (!log) return 1;
    fprintf(log, "%s\n", arguments[count - 1]);
    fclose(log);
    while (GetFileAttributesA("C:\\lab\\hold") != INVALID_FILE_ATTRIBUTES) Sleep(100);
    return 0;
}
