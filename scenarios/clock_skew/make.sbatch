#!/bin/bash
make --silent && cat report.txt
