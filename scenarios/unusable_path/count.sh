#!/bin/bash
wc -l < input.txt
