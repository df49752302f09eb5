# The loop of the scripts that resume well.
set -e
read -r done total < <(cat state.txt 2> /dev/null || echo 0 0)
for ((step = done + 1; step <= 8; step++)); do
    sleep 0.1
    total=$((total + step))
    echo "$step $total" > state.new
    mv state.new state.txt
    echo "step $step"
done
echo "$total" > answer.txt
