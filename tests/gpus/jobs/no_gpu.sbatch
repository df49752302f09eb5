#!/bin/bash
echo 10 > result.txt
