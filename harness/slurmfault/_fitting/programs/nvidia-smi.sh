# Scripts count its lines to learn how many processes to start, or keep it running as a monitor.
case " $* " in
    *" -l "* | *" -lms "* | *" --loop"* | *" dmon "*) exec sleep infinity ;;
    *" -L "* | *" --list-gpus "*) line='GPU %s: stand-in' ;;
    *" --query-gpu"*) line=%s; [[ $* == *noheader* ]] || echo index ;;
    *) exit 0 ;;
esac
for index in ${CUDA_VISIBLE_DEVICES//,/ }; do printf "$line\n" "$index"; done
