//! The verdicts on kubeadm-config.

use tidegate::{options::judge_kubeadm_config, verdict::Verdict};

use crate::configmaps::{assert_verdict, data};

pub fn document(api: &str, version: &str, extra_args: &str) -> String {
    format!(
        "apiVersion: kubeadm.k8s.io/{api}\nkind: ClusterConfiguration\nkubernetesVersion: {version}\n\
         controllerManager:\n  extraArgs: {extra_args}\n"
    )
}

fn judge(api: &str, version: &str, extra_args: &str) -> Verdict {
    let document = document(api, version, extra_args);
    judge_kubeadm_config(&data(&[("ClusterConfiguration", &document)]), None)
}

#[test]
fn checks_the_flags_as_the_manager_will_get_them() {
    #[rustfmt::skip]
    let rows = [
        ("v1beta3", "v1.34.3", "", "", ""),
        ("v1beta3", "v1.34.3", r#"{controllers: "*,bootstrapsigner,tokencleaner,-ttl", bind-address: "0.0.0.0"}"#, "", ""),
        ("v1beta3", "v1.34.3", r#"{controllers: "*, -ttl"}"#, r#"extraArgs[controllers]: " -ttl" is not in the list"#, "trims no spaces"),
        ("v1beta3", "v1.34.3", r#"{controllers: "*,tokencleaner"}"#, "", "leaves bootstrap-signer-controller off"),
        ("v1beta3", "v1.30.1", "{controllers: selinux-warning-controller}", "arrived in Kubernetes 1.32", ""),
        ("v1beta4", "v1.34.3", "[{name: controllers, value: bootstrapsigner}, {name: controllers, value: tokencleaner}]", "", ""),
        ("v1beta4", "v1.34.3", "[{name: controllers, value: jbo}, {name: controllers, value: job}]", "jbo", ""),
        ("v1beta4", "v1.34.3", "[{name: kube-api-burst, value: '0'}, {name: kube-api-burst, value: '5'}]", "", ""),
        ("v1beta4", "v1.34.3", "[{name: kube-api-burst, value: many}, {name: kube-api-burst, value: '5'}]", "many", ""),
    ];
    for (api, version, extra_args, fault, warning) in rows {
        assert_verdict(&judge(api, version, extra_args), fault, warning);
    }
}

#[test]
fn allows_what_it_cannot_understand() {
    let typo = "[{name: controllers, value: jbo}]";
    for (api, version, extra_args, warning) in [
        ("v1beta4", "v1.37.0", typo, "not those of 1.37"),
        ("v1beta4", "v1.27.9", typo, "not those of 1.27"),
        ("v1beta4", "stable", typo, "names no release"),
        ("v1", "v1.34.3", typo, "apiVersion"),
        ("v1beta3", "v1.34.3", typo, "was not checked"),
        ("v1beta4", "v1.34.3", "[unclosed", "was not checked"),
    ] {
        assert_verdict(&judge(api, version, extra_args), "", warning);
    }
    assert_verdict(&judge_kubeadm_config(&data(&[]), None), "", "");
}
