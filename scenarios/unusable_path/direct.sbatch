#!/bin/bash
./count.sh
