#!/bin/bash
exec cat input.txt
