# Some storage drivers read the whole image after each step, so a layer has only these two.
ARG PARENT
FROM ${PARENT}
COPY . .
RUN ["/bin/sh", "layer.sh"]
