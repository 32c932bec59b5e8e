# Its context is the repository's root: docker build --file compose/Dockerfile --tag poolstream .
FROM python:3.11.15-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/poolstream \
    && /opt/poolstream/bin/pip install --no-cache-dir --constraint /source/requirements.lock '/source[central]'

FROM python:3.11.15-slim-bookworm
RUN useradd --uid 10001 --user-group --home-dir /var/lib/poolstream poolstream \
    && install -d -o poolstream -g poolstream /var/lib/poolstream /var/lib/poolstream-archive /var/lib/poolstream-demo
COPY --from=build /opt/poolstream /opt/poolstream
COPY compose/demo /opt/demo/compose/demo
COPY tests/workflows/invented.py /opt/demo/tests/workflows/invented.py
ENV PATH=/opt/poolstream/bin:$PATH STATE_DIRECTORY=/var/lib/poolstream
USER 10001:10001
WORKDIR /etc/poolstream
ENTRYPOINT ["poolstream"]
CMD ["--help"]
