#!/bin/bash
set -e
seq 100 | sort -rn >numbers
head -n1 numbers
