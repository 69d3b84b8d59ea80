#!/bin/sh
echo "$1"
# Says hello.
