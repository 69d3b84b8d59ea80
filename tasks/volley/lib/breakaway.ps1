# Starts the command line in VOLLEY_WORKER outside this process's job object, and prints its id.
#
# detach.ps1 runs this as a process of its own, which ends at once. That leaves the worker without
# a parent, so ending the task's tree of processes does not reach it.

$ErrorActionPreference = 'Stop'

# .NET has no way to pass the flag.
$source = @'
using System;
using System.ComponentModel;
using System.Runtime.InteropServices;
using System.Text;

public static class VolleyBreakaway {
    const uint CREATE_BREAKAWAY_FROM_JOB = 0x01000000;
    const uint CREATE_NO_WINDOW = 0x08000000;
    const int STARTF_USESTDHANDLES = 0x100;

    [StructLayout(LayoutKind.Sequential)]
    public struct StartupInfo {
        public int Size;
        public IntPtr Reserved, Desktop, Title;
        public int X, Y, Width, Height, Columns, Rows, FillAttribute, Flags;
        public short ShowWindow, ReservedSize;
        public IntPtr ReservedData, Input, Output, Error;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct ProcessInformation {
        public IntPtr Process, Thread;
        public int ProcessId, ThreadId;
    }

    [DllImport("kernel32.dll", CharSet = CharSet.Unicode, SetLastError = true)]
    static extern bool CreateProcessW(string program, StringBuilder line, IntPtr processAttributes, IntPtr threadAttributes,
        bool inheritsHandles, uint flags, IntPtr environment, string folder, ref StartupInfo startup, out ProcessInformation created);

    public static int Start(string line) {
        // It gets none of our streams, since the task reads those to their end.
        StartupInfo startup = new StartupInfo();
        startup.Size = Marshal.SizeOf(typeof(StartupInfo));
        startup.Flags = STARTF_USESTDHANDLES;
        ProcessInformation created;
        if (!CreateProcessW(null, new StringBuilder(line), IntPtr.Zero, IntPtr.Zero, false, CREATE_BREAKAWAY_FROM_JOB | CREATE_NO_WINDOW,
                IntPtr.Zero, Environment.SystemDirectory, ref startup, out created)) {
            throw new Win32Exception(Marshal.GetLastWin32Error());
        }
        return created.ProcessId;
    }
}
'@

try {
    $starter = @(Add-Type -TypeDefinition $source -PassThru | Where-Object { $_.Name -eq 'VolleyBreakaway' })[0]
    [Console]::Out.Write([string] $starter::Start($env:VOLLEY_WORKER))
} catch {
    [Console]::Error.Write($_.Exception.GetBaseException().Message)
    exit 1
}
