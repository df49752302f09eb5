# Ten steps that each need the GPU, with a checkpoint after each.
done=$(cat checkpoint.txt 2> /dev/null || echo 0)
for step in $(seq $((done + 1)) 10); do
    python3 -c 'import ctypes, sys; sys.exit(ctypes.CDLL("libcuda.so.1").cuInit(0) and "CUDA failed")' || exit
    sleep 0.2
    echo "$step" > checkpoint.new && mv checkpoint.new checkpoint.txt
    echo "step $step done"
done
echo 10 > result.txt
