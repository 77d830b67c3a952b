FROM python:3.11-slim AS build
RUN python -m venv /opt/llmspool
WORKDIR /source
COPY requirements.txt ./
RUN /opt/llmspool/bin/pip install --no-cache-dir -r requirements.txt
# One COPY of the whole tree keeps llmspool/migrations a working link to alembic/.
COPY . .
RUN /opt/llmspool/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home llmspool
COPY --from=build /opt/llmspool /opt/llmspool
ENV PATH=/opt/llmspool/bin:$PATH PYTHONUNBUFFERED=1
# By number, so that Kubernetes can verify runAsNonRoot.
USER 10001
WORKDIR /home/llmspool
EXPOSE 8000 8001 8002
ENTRYPOINT ["llmspool"]
CMD ["--help"]
