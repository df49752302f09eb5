#!/bin/bash
cat input.txt
echo "read it"
